#include "graph/idioms.hpp"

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
  require(is_tiny_integer(dtype), "'dtype' must be i8 or u8");
  const Value whole = call("round", {x});
  return cast(minimum(maximum(whole, format_of(dtype).lowest), format_of(dtype).largest), dtype);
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
