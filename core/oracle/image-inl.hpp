// The range of an elementwise function, for any operands. Highway includes this once for each
// target. Each function is monotone between the points at which it is tried, or else has
// `critical_points`, so its values there span its range.

#if defined(OPDIFF_IMAGE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDIFF_IMAGE_INL
#undef OPDIFF_IMAGE_INL
#else
#define OPDIFF_IMAGE_INL
#endif

#include "oracle/critical_points.hpp"
#include "oracle/functions-inl.hpp"
#include "oracle/lanes-inl.hpp"
#include "oracle/rules.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

/// One node's function, and its errors.
struct Mapping {
  Arithmetic in;
  Arithmetic out;
  functions::Callable f;
  critical_points::CriticalPoints critical_points = nullptr;
  bool binary = false;
  bool rounds = false;
  bool any_zero = false;     ///< a zero may have either sign
  bool exponential = false;  ///< `f` is exp, for a type narrower than f64
  double pole = 0;           ///< where an infinite result is exact, as it is at 0
  double ulps = 0;
  double absolute = 0;  ///< if not 0, the error in place of `ulps`

  HWY_INLINE V at(V a, V b) const {
    return in.is_integer() ? functions::trunc(f(a, b), b) : f(a, b);
  }
};

/// exp(`x`), given `y` = exp(`centre`). Near that, a series is good to 2 ULP more.
HWY_INLINE V exp_near(V x, V centre, V y) {
  const V step = x - centre;
  const M near = (hn::Abs(step) < all(0x1p-13)) & (hn::Abs(centre) < all(700));
  const V series = y + (y * (step + (step * step * (all(0.5) + (step * all(1.0 / 6))))));
  return every(near) ? series : pick(near, series, functions::exp(x, x));
}

/// The points of a range at which a function is tried: the ends, the zeros inside, and NaN.
struct Corners {
  struct Corner {
    V at;
    M where;
    bool is_value;
  };

  HWY_INLINE explicit Corners(const Lanes& x) {
    const M numbers = x.has_numbers();
    add(x, x.low, numbers);
    add(x, x.high, x.low < x.high);
    add(x, pick(hn::IsNaN(x.value), x.value, all(not_a_number)), x.nan);
    const M zero = (x.low <= all(0)) & (x.high >= all(0));
    if (!any(zero)) return;
    add(x, all(-0.0), zero & (x.free | (x.low < all(0))));
    add(x, all(0.0), zero & (x.free | (x.high > all(0))));
  }

  HWY_INLINE void add(const Lanes& x, V at, M where) {
    if (any(where)) list[count++] = {at, where, !any(where & !same_bits(at, x.value))};
  }

  Corner list[5];
  std::size_t count = 0;
};

HWY_INLINE void add_critical_points(const Mapping& m, Lanes& y, const Lanes& a, const Lanes& b) {
  if (!any((a.low < a.high) | (b.low < b.high))) return;
  std::array<OneVector, 3> rooms;
  const std::array planes{rooms[0].planes(), rooms[1].planes(), rooms[2].planes()};
  save(y, planes[0], 0);
  save(a, planes[1], 0);
  save(b, planes[2], 0);
  for (std::size_t i = 0; i < width; ++i) {
    Range result = planes[0].get(i);
    const Range first = planes[1].get(i);
    const Range second = planes[2].get(i);
    if (first.low < first.high || second.low < second.high)
      m.critical_points(result, first, second);
    planes[0].set(i, result);
  }
  y = load(planes[0], 0);
}

/// Where the oracle itself overflowed or underflowed, the right value is not known so well.
HWY_INLINE void past_f64(Lanes& y, M where) {
  const Format& f64 = format_of(DType::f64);
  where = where & y.has_numbers();
  const M zero = where & is_zero(y.low) & is_zero(y.high);
  const M negative = same_bits(y.low, all(-0.0));
  y.low = pick(where & (y.low == all(infinity)), all(f64.largest), y.low);
  y.high = pick(where & (y.high == all(-infinity)), all(f64.lowest), y.high);
  y.low = pick(zero & negative, all(-f64.ulp(0)), y.low);
  y.high = pick(zero & !negative, all(f64.ulp(0)), y.high);
}

/// Adds the node's own error to the image `y` of operands whose right values are `a` and `b`.
HWY_INLINE void finish(const Mapping& m, Lanes& y, V a, V b) {
  if (m.any_zero) y.free = everywhere(true);
  if (m.rounds) {
    if (m.out.computed_in == DType::f64) {
      past_f64(y, is_finite(a) & is_finite(b) & !(is_zero(a) | is_zero(b) | (a == all(m.pole))));
    }
    if (m.absolute > 0) y.widen(all(m.absolute), everywhere(true));
    if (m.absolute == 0) round(m.out, y, m.ulps, everywhere(true));
  }
  store(m.out, y);
}

/// The vector at `i` of a strip.
HWY_NOINLINE inline void map_any(const Mapping& m, const Strip& strip, std::size_t i) {
  Lanes a = load(strip.in[0].planes, i & strip.in[0].mask);
  read(m.in, a);
  Lanes b = a;
  if (m.binary) {
    b = load(strip.in[1].planes, i & strip.in[1].mask);
    read(m.in, b);
  }
  Lanes y{m.at(a.value, b.value), all(infinity), all(-infinity), everywhere(false),
          everywhere(false)};
  const Corners left(a);
  if (m.binary) {
    const Corners right(b);
    for (const auto& p : std::span(left.list, left.count)) {
      for (const auto& q : std::span(right.list, right.count))
        y.include(p.is_value && q.is_value ? y.value : m.at(p.at, q.at), p.where & q.where);
    }
  } else {
    for (const auto& p : std::span(left.list, left.count)) {
      if (p.is_value) {
        y.include(y.value, p.where);
      } else {
        y.include(m.exponential ? exp_near(p.at, a.value, y.value) : m.at(p.at, p.at), p.where);
      }
    }
  }
  if (m.critical_points != nullptr) add_critical_points(m, y, a, b);
  // Within a range that spans zero, both zeros are allowed anyway.
  y.free = y.free & !((y.low < all(0)) & (y.high > all(0)));
  finish(m, y, a.value, b.value);
  y.allow_anything(spoils(m.in, a.nan | b.nan));
  save(y, strip.out, i);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
