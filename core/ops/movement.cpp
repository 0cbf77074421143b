// The primitives that rearrange a tensor.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Type reshaped(const Types& in, const Attributes& a) {
  Shape shape = a.integers("shape");
  const std::int64_t count = element_count(in[0].shape);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(element_count(shape), 1);
  }
  require(element_count(shape) == count, "{} elements do not fill the shape {}", count,
          list_text(a.integers("shape")));
  return {in[0].dtype, shape};
}

Type transposed(const Types& in, const Attributes& a) {
  const Shape& order = a.integers("order");
  require(std::ranges::is_permutation(order, axis_range(0, std::ssize(in[0].shape))),
          "{} is not an order of its axes", list_text(order));
  return {in[0].dtype, Layout::dense(in[0].shape).transposed(order).shape};
}

Type broadcast_type(const Types& in, const Attributes& a) {
  const Shape& shape = a.integers("shape");
  require(broadcast_shapes(in[0].shape, shape) == shape, "it does not broadcast to {}",
          list_text(shape));
  return {in[0].dtype, shape};
}

}  // namespace

std::vector<Op> movement_ops() {
  return {
      {.name = "reshape",
       .kind = Kind::movement,
       .attributes = {{"shape", Shape{-1}}},
       .infer = reshaped,
       .gradient = [](const Backward& b) { return Values{reshape(b.dy(), b.x().shape())}; }},
      {.name = "transpose",
       .kind = Kind::movement,
       .attributes = {{"order", Shape{1, 0}}},
       .infer = transposed,
       .gradient =
           [](const Backward& b) {
             return Values{transpose(b.dy(), inverse_order(b.attributes.integers("order")))};
           }},
      {.name = "broadcast",
       .kind = Kind::movement,
       .attributes = {{"shape", Shape{}}},
       .infer = broadcast_type,
       .gradient = [](const Backward& b) { return Values{b.dy()}; }},
  };
}

}  // namespace opdiff
