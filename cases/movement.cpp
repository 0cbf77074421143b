// Ops that move elements: by a rule, or by indices.

#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;

Case& moving(Case& c) {
  return c.fills(Fill::normal, Fill::whole_range, Fill::special).more_dtypes(storage_dtypes);
}

void add_rearranging(Cases& cases) {
  moving(cases.add("reshape", [](const Value& x) {
    return reshape(x, {1, element_count(x.shape())});
  })).shapes(elementwise_shapes());
  moving(cases.add("transpose", [](const Value& x) {
    Shape order = axis_range(0, x.rank());
    std::ranges::reverse(order);
    return call("transpose", {x}, {{"order", order}});
  })).shapes(row_shapes());
  cases.add("transpose", {{"order", Shape{0, 2, 3, 1}}})
      .label("to_nhwc")
      .shapes(each({{2, 16, 3, 9}, {3, 5, 1, 17}}));
  moving(cases.add("broadcast", [](const Value& x) {
    Shape shape = x.shape();
    std::ranges::replace(shape, 1, 3);
    if (shape.size() < max_rank) shape.insert(shape.begin(), 2);
    return broadcast(x, shape);
  })).shapes(elementwise_shapes());
}

void add_flips_and_triangles(Cases& cases) {
  moving(cases.add("flip")).shapes(row_shapes());
  cases.add("flip", {{"axes", Shape{0, 1}}}).label("axes_0_1").shapes(block_shapes());
  ShapeList matrices = row_shapes();
  std::erase_if(matrices, [](const Shapes& s) { return s[0].size() < 2; });
  for (const char* op : {"tril", "triu"}) {
    cases.add(op).shapes(matrices).fills(Fill::normal, Fill::special).more_dtypes({i32, boolean});
    cases.add(op, {{"diagonal", op[3] == 'l' ? 2 : -3}}).label("diagonal").shapes(block_shapes());
  }
}

void add_cutting(Cases& cases) {
  moving(cases.add("concat", {{"axis", -1}})).shapes(each(row_shapes(), [](const Shape& s) {
    Shape other = s;
    other.back() = 1;
    return Shapes{s, other};
  }));
  cases.add("concat", {{"axis", 1}})
      .label("axis_1")
      .shapes({{{2, 16, 3, 5}, {2, 3, 3, 5}, {2, 8, 3, 5}}, {{5, 17}, {5, 0}, {5, 2}}, {{7, 9}}});

  // All but the first element of the last axis, or every other one from the back.
  const auto slice = [](std::int64_t step) {
    return [step](const Value& x) {
      const std::int64_t length = x.shape().back();
      Shape start(x.rank());
      Shape size = x.shape();
      Shape steps(x.rank(), 1);
      start.back() = step > 0 ? std::min<std::int64_t>(length - 1, 1) : length - 1;
      size.back() = step > 0 ? length - start.back() : (length + 1) / 2;
      steps.back() = step;
      return call("slice", {x}, {{"start", start}, {"size", size}, {"step", steps}});
    };
  };
  moving(cases.add("slice", slice(1))).shapes(row_shapes());
  cases.add("slice", slice(-2)).label("backward").shapes(block_shapes());
  cases
      .add("slice", {{"start", Shape{1, 0, 2}}, {"size", Shape{2, 5, 3}}, {"step", Shape{1, 3, 2}}})
      .label("each_axis")
      .shapes(each({{3, 17, 9}}));

  moving(cases.add("pad", [](const Value& x) {
    Shape before(x.rank());
    Shape after(x.rank());
    before.back() = after.front() = 1;
    return call("pad", {x}, {{"before", before}, {"after", after}});
  })).shapes(row_shapes());
  cases.add("pad", {{"before", Shape{0, 2, 1}}, {"after", Shape{1, 0, 3}}, {"value", -1.5}})
      .label("value")
      .shapes(each({{3, 17, 5}, {2, 0, 9}}));
}

void add_indexing(Cases& cases) {
  moving(cases.add("gather"))
      .shapes({{{13, 33}, {7}},
               {{9, 5, 3}, {2, 1, 4}},
               {{67}, {}},
               {{5, 3}, {0}},
               {{4, 1, 19}, {2, 3, 2}},
               {{1001, 101}, {301}}})
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{3, n}, {4}}; }))
      .indices(1, 0, true);
  cases.add("gather", {{"axis", -1}})
      .label("last_axis")
      .shapes({{{5, 3, 17}, {33}}, {{2, 67}, {3, 5}}})
      .indices(1, -1, true)
      .pin(1, i64);

  // More indices than places, so that they collide.
  cases.add("scatter_add")
      .shapes({{{5, 33}, {19}, {19, 33}},
               {{9, 5, 3}, {2, 1, 6}, {2, 1, 6, 5, 3}},
               {{67}, {}, {}},
               {{5, 3}, {0}, {0, 3}},
               {{3, 1, 7}, {3, 2, 3}, {3, 2, 3, 1, 7}},
               {{7, 331}, {303}, {303, 331}}})
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{2, n}, {3}, {3, n}}; }))
      .indices(1, 0, true)
      .fills(summands())
      .more_dtypes({i32, i64});
  cases.add("scatter_add", {{"axis", 1}})
      .label("axis_1")
      .shapes({{{3, 5, 4}, {17}, {3, 17, 4}}})
      .indices(1, 1)
      .pin(1, i64);

  // Segments 9 and 10 stay empty.
  cases.add("unsorted_segment_sum", {{"segments", 11}})
      .shapes({{{19, 33}, {19}},
               {{4, 1, 6, 5}, {4, 1, 6}},
               {{3, 4, 5}, {3, 4, 5}},
               {{67}, {}},
               {{0, 3}, {0}},
               {{303, 331}, {303}}})
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{n, 2}, {n}}; }))
      .pin(1, i32, Fill::integers(0, 8))
      .fills(summands())
      .more_dtypes({i32});
}

}  // namespace

void add_movement_cases(Cases& cases) {
  add_rearranging(cases);
  add_flips_and_triangles(cases);
  add_cutting(cases);
  add_indexing(cases);
}

}  // namespace opdiff
