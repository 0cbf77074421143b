#pragma once

// Dot products that are really added, in vector code. `b` has room for a whole vector after its
// last number.

#include "oracle/gemm.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {

/// The numbers of lanes in which a sum is simulated.
inline std::span<const std::size_t> lanes_to_simulate(Sums sums) {
  static constexpr std::array<std::size_t, 6> all{1, 2, 3, 4, 8, 16};
  return std::span(all).first(sums == Sums::in_order ? 1 : all.size());
}

/// Adds the terms of a product in `format`, which is narrower than f64, in the orders of `sums` but
/// the sorted ones. `c` gets each result's largest partial sum, and `drift` its largest running
/// error. Unless `marked` is null, the other results are left as they are.
void simulate_orders(const Product& product, const Format& format, Sums sums,
                     const std::uint8_t* marked, double* drift);

/// For `count` dot products of `a` with columns of `b`, whose rows are `stride` apart: the largest
/// running error of really adding them in `format`, in one lane or several.
void simulate_drift(std::span<const double> a, const double* b, std::size_t stride,
                    std::size_t count, const Format& format, double* drift);

/// For the same dot products: what they lose if each term is cut off at `step` times the running
/// sum's power of two.
void simulate_truncation(std::span<const double> a, const double* b, std::size_t stride,
                         std::size_t count, double step, double* lost);

}  // namespace opdiff
