#include "cases/common.hpp"

namespace opdiff {

ShapeList each(const std::vector<Shape>& shapes) {
  ShapeList list;
  for (const Shape& shape : shapes) list.push_back({shape});
  return list;
}

ShapeList each(const ShapeList& list, const std::function<Shapes(const Shape&)>& operands) {
  ShapeList result;
  for (const Shapes& shapes : list) result.push_back(operands(shapes[0]));
  return result;
}

ShapeList around_vector_widths(const std::function<Shapes(std::int64_t)>& operands) {
  ShapeList list{operands(1)};
  for (std::int64_t width = 4; width <= 4096; width *= 2) {
    list.push_back(operands(width - 1));
    list.push_back(operands(width + 1));
  }
  return list;
}

ShapeList elementwise_shapes() {
  return joined(each({{1027},
                      {8, 257},
                      {},
                      {0},
                      {3, 0, 2},
                      {4, 1, 19},
                      {2, 3, 5, 7},
                      {2, 16, 3, 4},
                      {2, 1, 3, 2, 1, 2, 3, 2},
                      {2, 50021}}),
                around_vector_widths([](std::int64_t n) { return Shapes{{n}}; }));
}

ShapeList row_shapes() {
  return joined(each({{8, 33},
                      {13, 161},
                      {77},
                      {0, 5},
                      {4, 1, 19},
                      {2, 3, 5, 7},
                      {65537, 2},
                      {3, 33343},
                      {1, long_axis}}),
                around_vector_widths([](std::int64_t n) { return Shapes{{n < 300 ? 7 : 2, n}}; }));
}

ShapeList block_shapes() { return each({{3, 17, 5}, {2, 16, 3, 9}, {67, 1, 3}, {2, 131, 4}}); }

ShapeList broadcast_pairs() {
  return {{{5, 33}, {}},
          {{}, {5, 33}},
          {{5, 33}, {33}},
          {{5, 1}, {1, 33}},
          {{9, 9}, {9, 1}},
          {{2, 16, 3, 5}, {16, 1, 1}},
          {{2, 3, 1, 9}, {}},
          {{3, 1, 5, 4}, {1}},
          {{3, 5, 9, 1}, {1, 1, 1, 1}},
          {{0, 3}, {1, 3}},
          {{2, 1, 3, 1, 2, 1, 2, 3}, {1, 2, 3, 2, 1, 1, 2, 1}}};
}

ShapeList every_broadcast(const Shape& shape) {
  ShapeList list{{shape, shape}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (const Shapes& pair : ShapeList(list)) {
      for (const std::size_t operand : {0, 1}) list.emplace_back(pair)[operand][axis] = 1;
    }
  }
  return list;
}

void past_grid_limit(Case& c, const ShapeList& shapes) {
  c.label("grid").shapes(shapes).dtypes({DType::f32}).as_written();
}

std::vector<Fill> any_number() {
  return {Fill::normal,      Fill::zeros,       Fill::ones,           Fill::minus_ones,
          Fill::positive,    Fill::negative,    Fill::small_integers, Fill::tiny,
          Fill::wide,        Fill::whole_range, Fill::near_one,       Fill::large_mean,
          Fill::sparse(0.1), Fill::masked,      Fill::special};
}

std::vector<Fill> contenders() {
  return {Fill::normal, Fill::negative, Fill::positive, Fill::small_integers,
          Fill::zeros,  Fill::wide,     Fill::masked,   Fill::rare_special};
}

std::vector<Fill> logits() {
  // Below the -10,000 or -50,000 that may stand in for -inf, and yet within f16.
  const Fill far_below_zero = Fill::gaussian(-60000, 2);
  return {Fill::normal,   Fill::zeros,  Fill::negative,    Fill::small_integers,
          Fill::tiny,     Fill::wide,   Fill::large_mean,  Fill::gaussian(-300, 1),
          far_below_zero, Fill::masked, Fill::rare_special};
}

Case& parameters(Case& c, std::size_t count) {
  for (std::size_t i = 1; i <= count; ++i) c.pin(i, Fill::normal).keep_wide(i);
  return c;
}

std::vector<Fill> positive_first() {
  std::vector<Fill> fills = any_number();
  std::iter_swap(fills.begin(), std::ranges::find(fills, "positive", &Fill::name));
  return fills;
}

}  // namespace opdiff
