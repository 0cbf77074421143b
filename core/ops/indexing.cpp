// Two primitives, `gather` and `scatter_add`, and what is made of them.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Type gathered_type(const Types& in, const Attributes& a) {
  require(in[1].dtype == DType::i32 || in[1].dtype == DType::i64, "indices must be i32 or i64");
  const std::int64_t axis = a.integer("axis");
  require(in[0].shape[axis] > 0 || element_count(in[1].shape) == 0, "it indexes an empty axis");
  Shape shape = in[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
  return {in[0].dtype, shape};
}

Type scattered_type(const Types& in, const Attributes& a) {
  const Type updates = gathered_type(in, a);
  require(in[2] == updates, "the updates must be {}", to_string(updates));
  if (is_float(in[0].dtype)) require_float(in[0].dtype);
  return in[0];
}

Value joined(const Values& parts, std::int64_t axis) {
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  for (const Value& part : parts) {
    require(part.dtype() == parts[0].dtype() && part.rank() == parts[0].rank() &&
                reduced_shape(part.shape(), {axis}) == reduced_shape(shape, {axis}),
            "the operands must agree in dtype, and in every axis but {}", axis);
    shape[axis] += index_count(part.shape()[axis]);
  }
  const Value place = iota(shape[axis], std::ssize(shape) - axis);
  Value result;
  std::int64_t start = 0;
  for (const Value& part : parts) {
    if (part.shape()[axis] == 0) continue;
    const Value spread = take(part, axis, -start, shape[axis]);
    result = result ? select(place < static_cast<double>(start), result, spread) : spread;
    start += part.shape()[axis];
  }
  return result ? result : parts[0];
}

Values concat_gradient(const Backward& b) {
  const std::int64_t axis = b.attributes.integer("axis");
  Values parts;
  std::int64_t start = 0;
  for (const Value& x : b.inputs) {
    parts.push_back(take(b.dy(), axis, start, x.shape()[axis]));
    start += x.shape()[axis];
  }
  return parts;
}

const Shape& per_axis(const Attributes& a, const char* name, const Value& x) {
  require(std::ssize(a.integers(name)) == x.rank(), "'{}' needs one number for each axis", name);
  return a.integers(name);
}

Values slice(const Values& in, const Attributes& a) {
  Value x = in[0];
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t start = per_axis(a, "start", x)[axis];
    const std::int64_t count = per_axis(a, "size", x)[axis];
    const std::int64_t step = a.integers("step").empty() ? 1 : per_axis(a, "step", x)[axis];
    const std::int64_t length = x.shape()[axis];
    require(count >= 0 && count <= length && step != 0 && step >= -length - 1 && step <= length + 1,
            "the size or the step on axis {} is out of range", axis);
    const auto inside = [&](std::int64_t place) { return place >= 0 && place < length; };
    require(count == 0 || (inside(start) && inside(start + ((count - 1) * step))),
            "the slice leaves axis {}", axis);
    x = take(x, axis, start, count, step);
  }
  return {x};
}

Values pad(const Values& in, const Attributes& a) {
  Value x = in[0];
  const Value filler = number(a.real("value"), x);
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto margin = [&](const char* side) {
      Shape shape = x.shape();
      shape[axis] = per_axis(a, side, x)[axis];
      return broadcast(filler, shape);
    };
    x = joined({margin("before"), x, margin("after")}, axis);
  }
  return {x};
}

Values unsorted_segment_sum(const Values& in, const Attributes& a) {
  require(in[1].rank() <= in[0].rank(), "the ids have more axes than the data");
  Shape shape = sizes_of(in[0].shape(), in[1].rank());
  shape.insert(shape.begin(), a.integer("segments"));
  return {scatter_add(broadcast(number(0, in[0]), shape), in[1], in[0], 0)};
}

Values flip(const Values& in, const Attributes& a) {
  Value x = in[0];
  for (const std::int64_t axis : a.integers("axes"))
    x = take(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
  return {x};
}

/// `keeps` compares each element's column, less its row, with the diagonal.
Op triangle(const char* name, const char* keeps) {
  return {.name = name,
          .kind = Kind::movement,
          .attributes = {{"diagonal", 0}},
          .define = [=](const Values& in, const Attributes& a) {
            const Value& x = in[0];
            require(x.rank() >= 2, "a matrix needs at least two axes");
            const Value offsets = positions(x, x.rank() - 1) - positions(x, x.rank() - 2);
            const double diagonal = std::clamp(a.real("diagonal"), -0x1p30, 0x1p30);
            return Values{select(call(keeps, {offsets, number(diagonal, offsets)}), x, 0)};
          }};
}

std::int64_t axis_size(const Shape& shape, const Attributes& a) { return shape[a.integer("axis")]; }

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      {.name = "gather",
       .kind = Kind::movement,
       .operands = {"x", "indices"},
       .attributes = {{"axis", 0}},
       .infer = gathered_type,
       .gradient =
           [](const Backward& b) {
             return call_all("scatter_add", {zeros_like(b.x()), b.inputs[1], b.dy()}, b.attributes);
           },
       .indexes = axis_size},
      {.name = "scatter_add",
       .operands = {"x", "indices", "updates"},
       .attributes = {{"axis", 0}},
       .infer = scattered_type,
       .gradient =
           [](const Backward& b) {
             return Values{b.dy(), {}, call("gather", {b.dy(), b.inputs[1]}, b.attributes)};
           },
       .in_place = {0},
       .indexes = axis_size},
      {.name = "unsorted_segment_sum",
       .operands = {"data", "ids"},
       .attributes = {{"segments", 1}},
       .define = unsorted_segment_sum,
       .indexes = [](const Shape&, const Attributes& a) { return a.integer("segments"); }},
      {.name = "concat",
       .kind = Kind::movement,
       .operands = {"x..."},
       .attributes = {{"axis", 0}},
       .define = [](const Values& in,
                    const Attributes& a) { return Values{joined(in, a.integer("axis"))}; },
       .gradient = concat_gradient},
      {.name = "slice",
       .kind = Kind::movement,
       .attributes = {{"start", Shape{}}, {"size", Shape{}}, {"step", Shape{}}},
       .define = slice},
      {.name = "flip",
       .kind = Kind::movement,
       .attributes = {{"axes", Shape{-1}}},
       .define = flip,
       .gradient = [](const Backward& b) { return call_all("flip", {b.dy()}, b.attributes); }},
      triangle("tril", "less_equal"),
      triangle("triu", "greater_equal"),
      {.name = "pad",
       .kind = Kind::movement,
       .attributes = {{"before", Shape{}}, {"after", Shape{}}, {"value", 0.0}},
       .define = pad,
       .gradient =
           [](const Backward& b) {
             return call_all("slice", {b.dy()},
                             {{"start", b.attributes.integers("before")}, {"size", b.x().shape()}});
           }},
  };
}

}  // namespace opdiff
