#pragma once

// What the oracle carries for each element. docs/bounds.md derives the rules.

#include "tensor/number.hpp"

namespace opdiff {

/// The right value, and every value that an honest implementation may give in its place: those
/// from `low` to `high`, and perhaps NaN. If only NaN is right, `low` lies above `high`.
struct Range {
  double value = 0;
  double low = infinity;
  double high = -infinity;
  bool may_be_nan = false;
  bool free_sign = false;  ///< a zero may have either sign

  static Range exactly(double x) {
    return std::isnan(x) ? Range{x, infinity, -infinity, true} : Range{x, x, x};
  }
  static Range anything(double x) { return {x, -infinity, infinity, true, true}; }

  bool has_numbers() const { return low <= high; }
  /// One number and nothing else.
  bool is_point() const { return low == high && !may_be_nan; }
  /// Finite numbers and nothing else.
  bool is_finite() const { return !may_be_nan && std::isfinite(value + (high - low)); }
  double radius() const { return std::max(value - low, high - value); }

  void include(double x) {
    if (std::isnan(x)) {
      may_be_nan = true;
      return;
    }
    if (x == 0 && (low == 0 || high == 0)) {
      free_sign |= std::signbit(x) != std::signbit(low == 0 ? low : high);
    }
    low = std::min(low, x);
    high = std::max(high, x);
  }

  void include(const Range& other) {
    if (other.has_numbers()) {
      include(other.low);
      include(other.high);
    }
    may_be_nan |= other.may_be_nan;
    free_sign |= other.free_sign;
  }

  /// Moves each finite end out by `by`.
  void widen(double by) {
    if (std::isfinite(low)) low -= by;
    if (std::isfinite(high)) high += by;
  }

  bool accepts(double x) const {
    if (std::isnan(x)) return may_be_nan;
    if (x == 0 && low == high && !free_sign)
      return low == 0 && std::signbit(x) == std::signbit(low);
    return low <= x && x <= high;
  }
};

}  // namespace opdiff
