#pragma once

// What definitions and gradient rules are written with.

#include "graph/op.hpp"
#include "opdiff/ops.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

using Types = std::vector<Type>;
using Kind = Op::Kind;

/// A constant of rank 0 in the dtype of `like`.
inline Value number(double value, const Value& like) { return constant(value, like.dtype()); }
Value zeros_like(const Value& x);
/// `count`, once it is known to be few enough for a constant with that many elements.
std::int64_t index_count(std::int64_t count);
/// How many groups of `size` cover `length`. A user's `size` may be too large to add to.
inline std::int64_t group_count(std::int64_t length, std::int64_t size) {
  return (length / size) + (length % size > 0 ? 1 : 0);
}
/// 0, 1, ..., `count` - 1 in i32, along the first of `rank` axes.
Value iota(std::int64_t count, std::int64_t rank = 1);
Value indices(const Shape& shape, const Shape& values);
/// For each place along `axis` of `x`, its index: a constant that broadcasts against `x`.
Value positions(const Value& x, std::int64_t axis);

/// Undoes a broadcast from `shape`, by summing.
Value sum_to(const Value& x, const Shape& shape);
/// `shape` with size 1 on `axes`, or without them.
Shape reduced_shape(const Shape& shape, const Shape& axes, bool keep = true);
/// How many elements a reduction over `axes` joins.
double count_over(const Value& x, const Shape& axes);
/// Clamped to the range of a dtype of at most 16 bits, and rounded to it.
Value saturate(const Value& x, DType dtype);
/// A scale or a zero point for each element of `x`. Along each axis it has one value, or one for
/// each group of elements. `group` has the sizes of groups along the last axes, or 0 for equal
/// groups.
Value per_group_of(const Value& x, Value parameter, const Shape& group);
/// Swaps the last two axes.
Value swap_last(const Value& x);

/// `count` places along `axis`, from `start` on in steps of `step`, each clamped to the axis.
Value take(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t count,
           std::int64_t step = 1);
/// With zeros after its elements along `axis`, up to this size.
Value padded_to(const Value& x, std::int64_t axis, std::int64_t size);
/// In the type that it is computed in, so that several steps round once.
inline Value wide(const Value& x) { return cast(x, compute_type(x.dtype())); }
/// A vector that lies along `axis` of a tensor of this rank.
Value along(const Value& vector, std::int64_t axis, std::int64_t rank);
/// Throws `Error` if there is no such axis.
std::int64_t from_front(std::int64_t axis, std::int64_t rank);
/// The function with an error that counts in ULPs of 1, as where libraries fit it to an absolute
/// one.
inline Value absolute(const char* function, const Value& x) {
  return call(function, {x}, {{"ulps_at_one", 1}});
}
Value gather(const Value& x, const Value& indices, std::int64_t axis);
Value scatter_add(const Value& x, const Value& indices, const Value& updates, std::int64_t axis);

/// For `Op::stored_as`: the attribute "dtype", unless that is empty.
std::vector<DType> dtype_attribute(const Types& types, const Attributes& attributes);
/// The dtype of `types` from `first` on. Throws `Error` if they differ.
DType common_dtype(const Types& types, std::size_t first = 0);
void require_float(DType dtype);
void require_shape(const Value& x, const Shape& shape, std::string_view operand);

}  // namespace opdiff
