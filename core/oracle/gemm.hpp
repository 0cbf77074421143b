#pragma once

// Matrix products that give the same bits on every instruction set, which no BLAS promises: each
// element adds its terms in one order, in blocks of a fixed length.

#include <cstddef>
#include <cstdint>
#include <span>

namespace opdiff {

/// Dense and row-major: `a` is m by k, `b` is k by n, and `c` is m by n.
struct Product {
  enum class Terms : std::uint8_t {
    as_they_are,
    of_f32,  ///< the same, where both factors are f32 numbers, so that each product is exact
    rough,   ///< the same to within 0.05%, at twice that speed, where all factors `are_moderate`
    magnitudes,  ///< |a b|
    magnitudes_of_f32,
    squares,  ///< (a b)^2
    rough_squares
  };

  std::size_t m, k, n;
  const double* a;
  const double* b;
  double* c;
};

/// Adds the sums of these terms to `c`.
void accumulate(const Product& product, Product::Terms terms);

/// Whether each is 0, or has a magnitude within these limits, or with `or_nan` is NaN.
bool are_zero_or_within(std::span<const double> numbers, double least, double largest, bool or_nan);
/// Whether all suit `terms`, which are `rough` or `rough_squares`.
inline bool are_moderate(std::span<const double> factors, Product::Terms terms) {
  return terms == Product::Terms::rough ? are_zero_or_within(factors, 0x1p-62, 0x1p58, false)
                                        : are_zero_or_within(factors, 0x1p-31, 0x1p29, false);
}
void take_roots(std::span<const double> squares, double* roots);

}  // namespace opdiff
