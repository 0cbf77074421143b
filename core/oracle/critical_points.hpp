#pragma once

// What lies between the ends of the operands' ranges, for the functions that turn or jump there.
// Each adds to `y`, the image of the corners of `a` and `b`.

#include <numbers>

#include "oracle/range.hpp"

namespace opdiff::critical_points {

using CriticalPoints = void (*)(Range& y, const Range& a, const Range& b);

/// The crests of a wave that has one at `Quarters` times pi/2.
template <int Quarters>
void crests(Range& y, const Range& x, const Range&) {
  const double margin = 0x1p-50 * (1 + std::max(std::abs(x.low), std::abs(x.high)));
  const double first = std::ceil((x.low / std::numbers::pi) - (Quarters / 2.0) - margin);
  const double last = std::floor((x.high / std::numbers::pi) - (Quarters / 2.0) + margin);
  if (last < first) return;
  const double crest = std::fmod(first, 2) == 0 ? 1 : -1;
  y.include(crest);
  if (last != first) y.include(-crest);
}

inline void log1p_pole(Range& y, const Range& x, const Range&) {
  if (x.low < -1 && x.high >= -1) y.include(-infinity);
}

/// For a function whose domain ends at -1 or at 1, with its values there.
inline void domain_ends(Range& y, const Range& x, double at_minus_one, double at_one) {
  if (x.low <= -1 && x.high >= -1) y.include(at_minus_one);
  if (x.low <= 1 && x.high >= 1) y.include(at_one);
}
inline void asin_ends(Range& y, const Range& x, const Range&) {
  domain_ends(y, x, -std::numbers::pi / 2, std::numbers::pi / 2);
}
inline void acos_ends(Range& y, const Range& x, const Range&) {
  domain_ends(y, x, std::numbers::pi, 0);
}
inline void acosh_ends(Range& y, const Range& x, const Range&) {
  domain_ends(y, x, not_a_number, 0);
}
inline void atanh_ends(Range& y, const Range& x, const Range&) {
  domain_ends(y, x, -infinity, infinity);
}

/// A negative base has a power only at whole exponents, and its sign alternates. So does that of
/// a power of -0, which is a zero or, for a negative exponent, an infinity.
inline void negative_base(Range& y, const Range& a, const Range& b) {
  if (!(b.low < b.high)) return;
  if (a.low < 0) y = Range::anything(y.value);
  if (a.low != 0 || !(a.free_sign || std::signbit(a.low))) return;
  y.free_sign = true;
  if (b.low <= -1) y.include(-infinity);
}

/// A remainder falls back to zero each time that the quotient passes a whole number.
inline void remainder_jump(Range& y, const Range& a, const Range& b) {
  if (!a.has_numbers() || !b.has_numbers()) return;
  Range quotients{.may_be_nan = a.may_be_nan || b.may_be_nan || (b.low <= 0 && b.high >= 0)};
  for (const double first : {a.low, a.high}) {
    for (const double second : {b.low, b.high}) quotients.include(first / second);
  }
  quotients.widen(0x1p-51 * std::max(std::abs(quotients.low), std::abs(quotients.high)));
  if (std::trunc(quotients.low) == std::trunc(quotients.high) && quotients.is_finite()) return;
  const double divisor = std::max(std::abs(b.low), std::abs(b.high));
  y.include(a.low < 0 ? std::max(a.low, -divisor) : 0);
  y.include(a.high > 0 ? std::min(a.high, divisor) : 0);
}

/// Two ranges that overlap may be equal at a point that is no corner.
template <int Result>
void overlap_gives(Range& y, const Range& a, const Range& b) {
  if (std::max(a.low, b.low) <= std::min(a.high, b.high)) y.include(Result);
}

}  // namespace opdiff::critical_points
