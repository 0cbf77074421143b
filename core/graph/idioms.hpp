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
/// Rounded, clamped to the range of i8 or u8 and cast to it.
Value saturate(const Value& x, DType dtype);
/// Swaps the last two axes.
Value swap_last(const Value& x);

Value gather(const Value& x, const Value& indices, std::int64_t axis);
Value scatter_add(const Value& x, const Value& indices, const Value& updates, std::int64_t axis);

/// The dtype of `types` from `first` on. Throws `Error` if they differ.
DType common_dtype(const Types& types, std::size_t first = 0);
void require_float(DType dtype);
void require_shape(const Value& x, const Shape& shape, std::string_view operand);

}  // namespace opdiff
