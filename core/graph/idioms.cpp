#include "graph/idioms.hpp"
#include <algorithm>

namespace opdiff {

Value zeros_like(const Value& x) { return broadcast(number(0, x), x.shape()); }

std::int64_t index_count(std::int64_t count) {
  constexpr std::int64_t limit = 1 << 24;
  require(count <= limit, "its definition needs {} indices, and the limit is {}", count, limit);
  return count;
}

Value indices(const Shape& shape, const Shape& values) {
  return constant(Tensor(DType::i32, shape, std::vector<double>(values.begin(), values.end())));
}

Value iota(std::int64_t count, std::int64_t rank) {
  Shape shape{count};
  shape.resize(rank, 1);
  return indices(shape, axis_range(0, index_count(count)));
}

Value positions(const Value& x, std::int64_t axis) {
  return iota(x.shape()[axis], x.rank() - axis);
}

Value sum_to(const Value& x, const Shape& shape) {
  const std::int64_t added = x.rank() - std::ssize(shape);
  Shape axes;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshape(axes.empty() ? x : sum(x, axes, keep_dims), shape);
}

Shape reduced_shape(const Shape& shape, const Shape& axes, bool keep) {
  Shape result;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!contains(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keep) {
      result.push_back(1);
    }
  }
  return result;
}

double count_over(const Value& x, const Shape& axes) {
  double count = 1;
  for (const std::int64_t axis : axes) count *= static_cast<double>(x.shape()[axis]);
  return count;
}

Value saturate(const Value& x, DType dtype) {
  const Format& format = format_of(dtype);
  require(format.bits <= (is_float(dtype) ? 8 : 16) && format.lowest <= 0 && format.largest > 1,
          "'dtype' must be an integer of at most 16 bits, e4m3, e5m2 or e2m1");
  const Value level = is_float(dtype) ? x : call("round", {x});
  return cast(minimum(maximum(level, format.lowest), format.largest), dtype);
}

Value take(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t count,
           std::int64_t step) {
  if (start == 0 && step == 1 && count == x.shape()[axis]) return x;
  Shape places(index_count(count));
  for (std::int64_t i = 0; i < count; ++i) {
    places[i] = std::clamp<std::int64_t>(start + (i * step), 0, x.shape()[axis] - 1);
  }
  return gather(x, indices({count}, places), axis);
}

Value padded_to(const Value& x, std::int64_t axis, std::int64_t size) {
  if (size == x.shape()[axis]) return x;
  Shape after(x.rank());
  after[axis] = size - x.shape()[axis];
  return call("pad", {x}, {{"before", Shape(x.rank())}, {"after", after}});
}

std::int64_t from_front(std::int64_t axis, std::int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Value along(const Value& vector, std::int64_t axis, std::int64_t rank) {
  require(vector.rank() <= 1, "{} should be a vector", to_string(vector.type()));
  Shape shape{element_count(vector.shape())};
  shape.resize(rank - from_front(axis, rank), 1);
  return reshape(vector, shape);
}

Value per_group_of(const Value& x, Value parameter, const Shape& group) {
  require(
      std::ssize(group) <= x.rank() && std::ranges::none_of(group, [](auto n) { return n < 0; }),
      "a group has a size for each of the last axes, and none is negative");
  for (std::int64_t back = 1; back <= std::min(x.rank(), parameter.rank()); ++back) {
    const std::int64_t length = x.shape()[x.rank() - back];
    const std::int64_t count = parameter.shape()[parameter.rank() - back];
    const std::int64_t given = back <= std::ssize(group) ? group[group.size() - back] : 0;
    if (count == 1 || (given <= 1 && (count == length || length == 1))) continue;
    require(count > 0 && (given > 0 ? group_count(length, given) == count : length % count == 0),
            "{} scales do not suit an axis of {}{}", count, length,
            given > 0 ? fmt::format(" in groups of {}", given) : "; give the size of a group");
    Shape places = axis_range(0, index_count(length));
    for (std::int64_t& place : places) place /= given > 0 ? given : length / count;
    parameter = gather(parameter, indices({length}, places), parameter.rank() - back);
  }
  return parameter;
}

Value swap_last(const Value& x) {
  require(x.rank() >= 2, "a matrix needs at least two axes");
  return transpose(x, order_with_last(x.rank(), {x.rank() - 2}));
}

Value gather(const Value& x, const Value& indices, std::int64_t axis) {
  return call("gather", {x, indices}, {{"axis", axis}});
}

Value scatter_add(const Value& x, const Value& indices, const Value& updates, std::int64_t axis) {
  return call("scatter_add", {x, indices, updates}, {{"axis", axis}});
}

std::vector<DType> dtype_attribute(const Types&, const Attributes& a) {
  if (a.text("dtype").empty()) return {};
  return {parse_dtype(a.text("dtype"))};
}

DType common_dtype(const Types& types, std::size_t first) {
  for (std::size_t i = first; i < types.size(); ++i) {
    require(types[i].dtype == types[first].dtype, "the dtypes differ; cast one operand");
  }
  return types[first].dtype;
}

void require_float(DType dtype) {
  require(is_arithmetic_float(dtype), "it takes f64, f32, f16 or bf16");
}

void require_shape(const Value& x, const Shape& shape, std::string_view operand) {
  if (x.shape() == shape) return;
  throw Error(fmt::format("{} must have shape {}", operand, to_string(shape)));
}

}  // namespace opdiff
