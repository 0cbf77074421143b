#pragma once

// The operands of a matrix product, and its results where they hold infinities or NaN.

#include "oracle/summation.hpp"

namespace opdiff {

/// A matrix as the multiplier sees it. Its lines, which are the rows of the left one and the
/// columns of the right one, are the vectors of the dot products.
struct Factor {
  Factor(Elements seen, std::size_t lines, std::size_t length, bool by_columns);

  Range at(std::size_t line, std::size_t k) const { return x[(line * across) + (k * along)]; }
  const double* values() const { return x.planes().value; }

  Elements x;
  std::size_t length;
  std::size_t across;
  std::size_t along;
  std::vector<double> whole;   ///< by line, 0 or 1
  Marks tame;                  ///< by line: squares of its products stay within f64
  Marks lost;                  ///< by line: some range in it has no bound
  std::vector<double> radius;  ///< empty if all are 0
  bool moderate = false;       ///< it suits `Product::Terms::rough_squares`
};

/// The range of one term of a dot product.
Range term_of(const Range& a, const Range& b);

/// Sets the results that an infinity or a NaN among their factors decides, and marks them as
/// `done`.
void set_special_products(const Factor& a, const Factor& b, const Summation& summation,
                          const Planes& out, Marks& done);

}  // namespace opdiff
