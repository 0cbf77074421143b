#pragma once

// The value and the range of each primitive.

#include <functional>

#include "graph/op.hpp"
#include "oracle/arithmetic.hpp"
#include "oracle/gemm.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

using Operands = std::span<const Ranges* const>;

/// One node to evaluate, or some rows of it. `result` comes with its dtype and its shape.
struct Evaluation {
  const Setting& setting;
  const Node& node;
  Operands operands;
  Ranges& result;
  const std::uint8_t* marked = nullptr;  ///< if not null, only these results' sums are simulated

  std::size_t size() const { return element_count(result.shape); }
};

using Rule = std::function<void(const Evaluation&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

Rules elementwise_rules();
Rules choice_rules();
Rules movement_rules();
Rules reduction_rules();
Rules matmul_rules();
Rules order_rules();
Rules bit_rules();

/// The rule of all in `elementwise_rules`, and of a cast to an integer or to bool.
void function_rule(const Evaluation& e);

/// `x` with the axes of this reduction or scan moved last, so that each result has one row.
Layout rows_of_reduction(const Shape& x, const Node& reduction);
std::int64_t row_length(const Shape& x, const Node& reduction);
/// For a scan or a sort: `map` sets the results of each row.
void map_rows(const Evaluation& e, const std::function<void(const Elements&, const Planes&)>& map);

/// The axes before those of a matrix.
inline Shape batch_of(const Shape& x) { return sizes_of(x, 0, std::ssize(x) - 2); }
/// Which matrix of `x` belongs to each place in `batch`.
inline Layout matrices_of(const Ranges& x, const Shape& batch) {
  return Layout::dense(batch_of(x.shape)).broadcast_to(batch);
}

/// The sums of these terms for the `value`s of two operands of a `matmul`, as plain numbers.
Ranges matrix_products(const Ranges& a, const Ranges& b, Product::Terms terms);

/// The elementwise primitive `name` of the `value`s of one or two operands, as plain numbers.
Elements function_values(std::string_view name, Operands operands, const Shape& shape);

/// Widens `y` by `factor` times the magnitude of `x`, which broadcasts to it, and by `least` or
/// more where that is not zero.
void widen_by(const Ranges& x, double factor, double least, Ranges& y);

/// Adds `allowance` to `y`, where `x` is within its input range. `x` broadcasts to `y`. Unless
/// `x_is_input`, it only marks the results that are reached, as those that may be NaN.
void allow(const Allowance& allowance, const Ranges& x, bool x_is_input, Ranges& y);

/// Results that lie one after another, with their operands.
struct Strip {
  struct Operand {
    Planes planes;
    std::size_t mask = 0;  ///< result `i` reads at `i & mask`: with 0, one vector over and over
  };

  std::array<Operand, 3> in;
  Planes out;
  std::size_t count = 0;
};

/// Makes the ranges of a tensor of this shape, strip by strip, from up to three that broadcast to
/// it.
Elements by_strips(Operands operands, const Shape& shape,
                   const std::function<void(const Strip&)>& make,
                   Elements::Form form = Elements::Form::intervals);

/// The first and the last place that an index may name, where it is not definite. Nothing if they
/// are more than `most`, or if it may name none.
std::optional<std::pair<std::int64_t, std::int64_t>> places_of(const Range& index,
                                                               std::int64_t size,
                                                               std::int64_t most);

/// The place that `index` names on an axis, or -1 if it is not one definite place.
inline std::int64_t place_of(const Range& index, std::int64_t size) {
  if (!index.is_point()) return -1;
  const std::int64_t place = static_cast<std::int64_t>(index.low) + (index.low < 0 ? size : 0);
  return place >= 0 && place < size ? place : -1;
}

}  // namespace opdiff
