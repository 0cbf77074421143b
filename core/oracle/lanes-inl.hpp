// A vector of ranges, and what `Arithmetic` does to it. Highway includes this once for each target.

#if defined(OPDIFF_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDIFF_LANES_INL
#undef OPDIFF_LANES_INL
#else
#define OPDIFF_LANES_INL
#endif

#include <cstring>

#include "oracle/arithmetic.hpp"
#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

/// As `Range`.
struct Lanes {
  V value, low, high;
  M nan, free;

  HWY_INLINE static Lanes exactly(V x) {
    const M nan = hn::IsNaN(x);
    return {x, pick(nan, all(infinity), x), pick(nan, all(-infinity), x), nan, everywhere(false)};
  }

  HWY_INLINE M has_numbers() const { return low <= high; }
  HWY_INLINE M is_point() const { return (low == high) & !nan; }
  HWY_INLINE M is_finite() const { return HWY_NAMESPACE::is_finite(value + (high - low)) & !nan; }

  HWY_INLINE void include(V x, M where) {
    const M zero = where & is_zero(x);
    free = free | (zero & is_zero(low) & !same_bits(x, low)) |
           (zero & is_zero(high) & !same_bits(x, high));
    nan = nan | (where & hn::IsNaN(x));
    low = pick(where & (x < low), x, low);
    high = pick(where & (x > high), x, high);
  }

  HWY_INLINE void include(const Lanes& other, M where) {
    include(other.low, where & other.has_numbers());
    include(other.high, where & other.has_numbers());
    nan = nan | (where & other.nan);
    free = free | (where & other.free);
  }

  HWY_INLINE void widen(V by, M where) {
    low = pick(where & HWY_NAMESPACE::is_finite(low), low - by, low);
    high = pick(where & HWY_NAMESPACE::is_finite(high), high + by, high);
  }

  HWY_INLINE void allow_anything(M where) {
    low = pick(where, all(-infinity), low);
    high = pick(where, all(infinity), high);
    nan = nan | where;
    free = free | where;
  }

  HWY_INLINE void replace(M where, const Lanes& other) {
    value = pick(where, other.value, value);
    low = pick(where, other.low, low);
    high = pick(where, other.high, high);
    nan = (where & other.nan) | (nan & !where);
    free = (where & other.free) | (free & !where);
  }

  HWY_INLINE M accepts(V x) const {
    const M wrong_zero = is_zero(x) & (low == high) & !(free | same_bits(x, low));
    return (hn::IsNaN(x) & nan) | ((low <= x) & (x <= high) & !wrong_zero);
  }
};

/// The flags of the vector at `i`, one in each byte.
HWY_INLINE std::uint64_t flags_at(const Planes& p, std::size_t i) {
  hwy::UnsignedFromSize<width> bytes = 0;
  std::memcpy(&bytes, p.flags + i, width);
  return bytes;
}

HWY_INLINE bool are_usual(std::uint64_t flags) {
  return (flags & (0x0101010101010101U * Planes::unusual_flag)) == 0;
}

HWY_INLINE Lanes load(const Planes& p, std::size_t i) {
  const auto flags = hn::Or(hn::PromoteTo(d_bits, hn::LoadU(d_byte, p.flags + i)),
                            hn::Set(d_bits, p.common_flags));
  const V low = hn::LoadU(d, p.low + i);
  const M only_nan = hn::IsNaN(low);
  return {hn::LoadU(d, p.value + i), pick(only_nan, all(infinity), low),
          pick(only_nan, all(-infinity), hn::LoadU(d, p.high + i)),
          hn::RebindMask(d, hn::TestBit(flags, hn::Set(d_bits, Planes::nan_flag))),
          hn::RebindMask(d, hn::TestBit(flags, hn::Set(d_bits, Planes::free_flag)))};
}

/// Whether both magnitudes lie within these limits.
HWY_INLINE M within(V low, V high, double least, double largest) {
  const V a = hn::Abs(low);
  const V b = hn::Abs(high);
  return (hn::Min(a, b) >= all(least)) & (hn::Max(a, b) <= all(largest));
}

HWY_INLINE auto flag_where(M where, std::uint8_t flag) {
  return hn::IfThenElseZero(hn::RebindMask(d_bits, where), hn::Set(d_bits, flag));
}

HWY_INLINE void save_flags(const Lanes& x, const Planes& p, std::size_t i) {
  const M unusual = x.nan | !within(x.low, x.high, Planes::least_usual, Planes::largest_usual);
  const auto flags =
      hn::Or3(flag_where(x.nan, Planes::nan_flag), flag_where(x.free, Planes::free_flag),
              flag_where(unusual, Planes::unusual_flag));
  hn::StoreU(hn::TruncateTo(d_byte, flags), d_byte, p.flags + i);
}

HWY_INLINE void save(const Lanes& x, const Planes& p, std::size_t i) {
  hn::StoreU(x.value, d, p.value + i);
  hn::StoreU(x.low, d, p.low + i);
  hn::StoreU(x.high, d, p.high + i);
  save_flags(x, p, i);
}

/// For ranges that are known to be usual.
HWY_INLINE void save_usual(V value, V low, V high, const Planes& p, std::size_t i) {
  hn::StoreU(value, d, p.value + i);
  hn::StoreU(low, d, p.low + i);
  hn::StoreU(high, d, p.high + i);
  std::memset(p.flags + i, 0, width);
}

/// As `Arithmetic::read`.
HWY_INLINE void read(const Arithmetic& a, Lanes& x) {
  const M above = (x.low > all(0)) & (x.low < all(a.format.least_normal));
  const M below = (x.high < all(0)) & (x.high > all(-a.format.least_normal));
  if (!any(above | below)) return;
  a.setting.met->subnormal = true;
  if (!a.flushes) return;
  x.low = pick(above, all(0), x.low);
  x.high = pick(below, all(-0.0), x.high);
}

/// As `Arithmetic::spoils`.
HWY_INLINE M spoils(const Arithmetic& a, M nan) {
  if (!any(nan)) return nan;
  a.setting.met->nan = true;
  return a.setting.propagates_nan() ? everywhere(false) : nan;
}

/// Moves the ends out. A relative error changes no sign, and leaves a zero as it is.
HWY_INLINE void move_out(Lanes& x, V down_by, V up_by, M where) {
  const V down = x.low - down_by;
  const V up = x.high + up_by;
  x.low = pick(where & is_finite(x.low) & !is_zero(x.low),
               pick((x.low > all(0)) & (down < all(0)), all(0), down), x.low);
  x.high = pick(where & is_finite(x.high) & !is_zero(x.high),
                pick((x.high < all(0)) & (up > all(0)), all(-0.0), up), x.high);
}

/// The error in ULPs of a function that the contract gives `ulps`, or 0 for one rounding.
HWY_INLINE double counted_ulps(const Arithmetic& a, double ulps) {
  return ulps > 0 ? (a.slack * ulps) + a.oracle_ulps : 0;
}

HWY_INLINE V error_at(const Arithmetic& a, V at, double ulps) {
  return hn::Max(hn::Max(all(a.roundoff) * hn::Abs(at), all(ulps) * ulp(a.format, at)),
                 all(a.least_error));
}

/// Adds the error of a function that is good to `ulps`, or else of one rounding.
HWY_INLINE void round(const Arithmetic& a, Lanes& x, double ulps, M where) {
  ulps = counted_ulps(a, ulps);
  move_out(x, error_at(a, x.low, ulps), error_at(a, x.high, ulps), where);
}

/// The right value stays in the range: a fused or wider computation need not overflow.
HWY_INLINE void overflow(const Format& stored, Lanes& x, M where) {
  where = where & x.has_numbers();
  if (!any(where & ((x.high > all(stored.largest)) | (x.low < all(stored.lowest))))) return;
  x.high = pick(where & (rounded(stored, x.high) == all(infinity)), all(infinity), x.high);
  x.low = pick(where & (rounded(stored, x.low) == all(-infinity)), all(-infinity), x.low);
}

/// As `Arithmetic::store`.
HWY_INLINE void store(const Arithmetic& a, Lanes& x) {
  if (a.is_integer()) {
    x.allow_anything(x.nan | (x.low < all(a.stored.lowest)) | (x.high > all(a.stored.largest)));
    x.free = everywhere(true);
    return;
  }
  if (!a.setting.keeps_sign_of_zero()) x.free = everywhere(true);
  read(a, x);
  overflow(a.stored, x, everywhere(true));
  if (a.stored.precision >= a.format.precision) return;
  const V half = all(a.contract().rounds_to_nearest ? 0.5 : 1);
  move_out(x, half * ulp(a.stored, x.low), half * ulp(a.stored, x.high),
           !((x.low == x.high) & (rounded(a.stored, x.low) == x.low)));
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
