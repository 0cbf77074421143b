#pragma once

// The range of a sum whose order is not known.

#include <span>

#include "oracle/arithmetic.hpp"

namespace opdiff {

/// What the bound needs to know of a sum's terms: of one sum, or as pointers, of many. A null
/// pointer stands for zeros.
template <class T>
struct TallyOf {
  T value{};
  T below{};  ///< how far the terms' own ranges reach down, added up
  T above{};
  T magnitude{};       ///< the sum of |t|
  T norm{};            ///< the root of the sum of t^2
  T whole{};           ///< not 0 if every term is exactly an integer
  T peak{};            ///< the largest partial sum of a simulation
  T drift{};           ///< its largest running error
  bool grows = false;  ///< each sum has one term more than the one before it
};
using Tally = TallyOf<double>;
using Tallies = TallyOf<const double*>;

class Summation {
 public:
  Summation(const Setting& setting, DType stored);

  const Arithmetic& arithmetic() const { return arithmetic_; }
  /// Whether the accumulator rounds toward zero.
  bool truncates() const { return truncates_; }
  /// Whether sums get the proven bound, which needs no norm.
  bool is_proven() const { return truncates_ || arithmetic_.setting.sums == Sums::proven; }
  /// Whether sums are simulated. That cannot change the bounds of those that truncate.
  bool simulates() const {
    return arithmetic_.setting.sums != Sums::quick && !is_proven() && !arithmetic_.is_integer();
  }
  /// The largest relative error of one addition.
  double roundoff() const {
    return std::max(arithmetic_.roundoff, 2 * arithmetic_.slack * arithmetic_.setting.truncation);
  }

  /// Whether a sum of this many terms may get the proven bound, or be exact. Only then does its
  /// magnitude count; otherwise any number above that will do.
  bool needs_magnitude(double terms) const;
  /// Sets `sums` ranges, of sums of `terms` finite terms whose partial sums cannot overflow.
  void bound(const Tallies& tallies, double terms, std::size_t sums, const Planes& out) const;
  /// For any terms.
  Range operator()(std::span<const Range> terms) const;
  Range operator()(const Elements& terms) const;
  /// Sets the sum of each prefix of `terms`.
  void prefixes(const Elements& terms, const Planes& out) const;

 private:
  class Running;

  Arithmetic arithmetic_;
  bool truncates_;
};

// Reductions of ordinary terms, in vector code. Each marks the results that it has set as `done`,
// and leaves the others to the general rule.

/// `x` has the sizes {outer, terms, inner}, and its middle axis is summed.
void add_up(const Summation& summation, const Planes& x, std::array<std::size_t, 3> sizes,
            const Planes& out, std::uint8_t* done);

/// Of each row: with `sign` 1 the largest, and with -1 the smallest.
void find_extrema(double sign, const Planes& x, std::size_t rows, std::size_t terms,
                  const Planes& out, std::uint8_t* done);

}  // namespace opdiff
