#pragma once

// The range of a sum whose order is not known.

#include <span>

#include "oracle/arithmetic.hpp"

namespace opdiff {

/// What the bound needs to know of a sum's terms.
struct Tally {
  double count = 0;
  double value = 0;
  double below = 0;  ///< how far the terms' own ranges reach down, added up
  double above = 0;
  double magnitude = 0;  ///< the sum of |t|
  double norm = 0;       ///< the root of the sum of t^2
  bool whole = true;     ///< every term is exactly an integer
  double peak = 0;       ///< the largest partial sum of a rehearsal
  double drift = 0;      ///< its largest running error
};

class Summation {
 public:
  /// `truncates` is for accumulators that round toward zero.
  Summation(const Setting& setting, DType stored, bool truncates = false);

  const Arithmetic& arithmetic() const { return arithmetic_; }

  /// For terms that are all finite, and whose partial sums cannot overflow.
  Range bound(const Tally& tally) const;
  /// For any terms.
  Range operator()(std::span<const Range> terms) const;
  /// The sum of each prefix of `terms`.
  std::vector<Range> prefixes(std::span<const Range> terms) const;

 private:
  class Running;

  Arithmetic arithmetic_;
  bool truncates_;
};

}  // namespace opdiff
