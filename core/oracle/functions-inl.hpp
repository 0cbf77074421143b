// The right values of the elementwise primitives. Highway includes this once for each target.
//
// The transcendental ones are SLEEF's "cinz" forms, which give the same bits on every instruction
// set. Those for f64 tensors are good to 1 ULP, and the `quick` ones to 3.5.

#if defined(OPDIFF_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDIFF_FUNCTIONS_INL
#undef OPDIFF_FUNCTIONS_INL
#else
#define OPDIFF_FUNCTIONS_INL
#endif

#include "tensor/vector-inl.hpp"

// sleef.h declares only the forms for the compiler's own instruction set.
#undef OPDIFF_SLEEF
#if HWY_TARGET == HWY_AVX3
#define OPDIFF_SLEEF(name, ulps) Sleef_cinz_##name##d8_##ulps##avx512fnofma
#elif HWY_TARGET == HWY_AVX2
#define OPDIFF_SLEEF(name, ulps) Sleef_cinz_##name##d4_##ulps##avx
#else
#define OPDIFF_SLEEF(name, ulps) Sleef_cinz_##name##d1_##ulps##purec
#endif

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using Native = decltype(V().raw);
template <Native (*Function)(Native)>
HWY_INLINE V sleef(V x, V) {
  return V{Function(x.raw)};
}
template <Native (*Function)(Native, Native)>
HWY_INLINE V sleef(V a, V b) {
  return V{Function(a.raw, b.raw)};
}
#else
using Native = double;
template <Native (*Function)(Native)>
HWY_INLINE V sleef(V x, V) {
  return each_lane(x, x, [](double a, double) { return Function(a); });
}
template <Native (*Function)(Native, Native)>
HWY_INLINE V sleef(V a, V b) {
  return each_lane(a, b, Function);
}
#endif

extern "C" {
Native OPDIFF_SLEEF(exp, u10)(Native);
Native OPDIFF_SLEEF(expm1, u10)(Native);
Native OPDIFF_SLEEF(log, u10)(Native);
Native OPDIFF_SLEEF(log, u35)(Native);
Native OPDIFF_SLEEF(log1p, u10)(Native);
Native OPDIFF_SLEEF(sin, u10)(Native);
Native OPDIFF_SLEEF(cos, u10)(Native);
Native OPDIFF_SLEEF(tanh, u10)(Native);
Native OPDIFF_SLEEF(tanh, u35)(Native);
Native OPDIFF_SLEEF(erf, u10)(Native);
Native OPDIFF_SLEEF(pow, u10)(Native, Native);
}

namespace functions {

/// A function of one operand ignores the second.
using Function = V (*)(V, V);

/// Vector code, or else an op's own `value` in each lane.
struct Callable {
  Function vector = nullptr;
  double (*scalar)(double) = nullptr;

  HWY_INLINE V operator()(V a, V b) const {
    if (vector != nullptr) return vector(a, b);
    return each_lane(a, b, [this](double x, double) { return scalar(x); });
  }
};

/// SLEEF overflows a little before exp does. There, exp(x) is 2 exp(x - log 2), with log 2 in two
/// parts, of which the first is subtracted exactly.
HWY_INLINE V near_overflow(V x, V y) {
  const M near = (x > all(709)) & (x < all(710));
  if (!any(near)) return y;
  const V half = sleef<OPDIFF_SLEEF(exp, u10)>(x - all(0x1.62e42feep-1), x);
  return pick(near, all(2) * (half - (half * all(0x1.a39ef35793c76p-33))), y);
}

/// For `f(x) = x + O(x^3)`: most bit patterns are so small that this is `x`.
template <Function F>
V odd(V x, V) {
  const M small = hn::Abs(x) < all(0x1p-28);
  return every(small) ? x : pick(small, x, F(x, x));
}

inline V exp(V x, V) { return near_overflow(x, sleef<OPDIFF_SLEEF(exp, u10)>(x, x)); }
inline V expm1(V x, V) { return near_overflow(x, sleef<OPDIFF_SLEEF(expm1, u10)>(x, x)); }
inline V log(V x, V) { return sleef<OPDIFF_SLEEF(log, u10)>(x, x); }
inline V quick_log(V x, V) { return sleef<OPDIFF_SLEEF(log, u35)>(x, x); }
inline V sin(V x, V) { return sleef<OPDIFF_SLEEF(sin, u10)>(x, x); }
inline V cos(V x, V) { return sleef<OPDIFF_SLEEF(cos, u10)>(x, x); }
inline V tanh(V x, V) { return sleef<OPDIFF_SLEEF(tanh, u10)>(x, x); }
inline V quick_tanh(V x, V) { return sleef<OPDIFF_SLEEF(tanh, u35)>(x, x); }
inline V erf(V x, V) { return sleef<OPDIFF_SLEEF(erf, u10)>(x, x); }
inline V pow(V a, V b) { return sleef<OPDIFF_SLEEF(pow, u10)>(a, b); }

/// SLEEF's own overflows for large arguments, and loses the last bit of a subnormal.
inline V log1p(V x, V) {
  const M small = hn::Abs(x) < all(0x1p-60);
  if (every(small)) return x;
  const V y = pick(small, x, sleef<OPDIFF_SLEEF(log1p, u10)>(x, x));
  return any(x > all(0x1p60)) ? pick(x > all(0x1p60), log(x, x), y) : y;
}

inline V quick_rsqrt(V x, V) { return all(1) / hn::Sqrt(x); }

inline V truncate_mod(V a, V b) {
  return each_lane(a, b, [](double x, double y) { return std::fmod(x, y); });
}

inline V neg(V x, V) { return hn::Neg(x); }
inline V abs(V x, V) { return hn::Abs(x); }
inline V floor(V x, V) { return hn::CopySign(hn::Floor(x), x); }
inline V ceil(V x, V) { return hn::CopySign(hn::Ceil(x), x); }
inline V round(V x, V) { return hn::CopySign(hn::Round(x), x); }
inline V trunc(V x, V) { return hn::CopySign(hn::Trunc(x), x); }
inline V sqrt(V x, V) { return hn::Sqrt(x); }
inline V reciprocal(V x, V) { return all(1) / x; }
inline V square(V x, V) { return x * x; }
inline V add(V a, V b) { return a + b; }
inline V sub(V a, V b) { return a - b; }
inline V mul(V a, V b) { return a * b; }
inline V div(V a, V b) { return a / b; }
inline V minimum(V a, V b) { return pick((a < b) | hn::IsNaN(a), a, b); }
inline V maximum(V a, V b) { return pick((a > b) | hn::IsNaN(a), a, b); }

HWY_INLINE V truth(M m) { return hn::IfThenElseZero(m, all(1)); }
inline V not_zero(V x, V) { return truth(!is_zero(x)); }
inline V is_nan(V x, V) { return truth(hn::IsNaN(x)); }
inline V equal(V a, V b) { return truth(a == b); }
inline V not_equal(V a, V b) { return truth(!(a == b)); }
inline V less(V a, V b) { return truth(a < b); }
inline V less_equal(V a, V b) { return truth(a <= b); }
inline V greater(V a, V b) { return truth(a > b); }
inline V greater_equal(V a, V b) { return truth(a >= b); }

}  // namespace functions
}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
