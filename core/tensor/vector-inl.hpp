// A vector of f64, and the number formats on it. Highway includes this once for each target.

#if defined(OPDIFF_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDIFF_VECTOR_INL
#undef OPDIFF_VECTOR_INL
#else
#define OPDIFF_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "tensor/number.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::CappedTag<double, 8>;
using V = hn::Vec<D>;
using M = hn::Mask<D>;
inline constexpr D d;
inline constexpr hn::RebindToUnsigned<D> d_bits;
inline constexpr hn::Rebind<float, D> d_f32;
inline constexpr hn::Rebind<std::uint8_t, D> d_byte;
inline constexpr std::size_t width = hn::MaxLanes(d);

HWY_INLINE V all(double x) { return hn::Set(d, x); }
HWY_INLINE M everywhere(bool yes) { return hn::FirstN(d, yes ? width : 0); }
HWY_INLINE bool any(M m) { return !hn::AllFalse(d, m); }
HWY_INLINE bool every(M m) { return hn::AllTrue(d, m); }
HWY_INLINE M operator&(M a, M b) { return hn::And(a, b); }
HWY_INLINE M operator|(M a, M b) { return hn::Or(a, b); }
HWY_INLINE M operator!(M a) { return hn::Not(a); }
HWY_INLINE V pick(M m, V yes, V no) { return hn::IfThenElse(m, yes, no); }
HWY_INLINE M is_zero(V x) { return x == all(0); }
HWY_INLINE M is_finite(V x) { return hn::Abs(x) < all(infinity); }
HWY_INLINE M same_bits(V a, V b) {
  return hn::RebindMask(d, hn::BitCast(d_bits, a) == hn::BitCast(d_bits, b));
}

/// The power of two at or below the magnitude of a normal `x`.
HWY_INLINE V binade(V x) { return hn::And(x, all(infinity)); }

/// As `Format::ulp`, for a float format.
HWY_INLINE V ulp(const Format& format, V x) {
  return binade(hn::Min(hn::Max(hn::Abs(x), all(format.least_normal)), all(format.largest))) *
         all(2 * format.unit_roundoff);
}

/// As `Format::round`, for a float format.
HWY_INLINE V rounded(const Format& format, V x) {
  const V step = ulp(format, x);
  const V y = hn::Round(x / step) * step;
  return pick(hn::Abs(y) > all(format.largest), hn::CopySign(all(infinity), x), y);
}

/// `f` of each lane, for what has no vector form.
template <class Function>
HWY_INLINE V each_lane(V a, V b, Function f) {
  HWY_ALIGN double first[width];
  HWY_ALIGN double second[width];
  hn::Store(a, d, first);
  hn::Store(b, d, second);
  for (std::size_t i = 0; i < width; ++i) first[i] = f(first[i], second[i]);
  return hn::Load(d, first);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
