#include "judge/scan.hpp"

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "judge/scan.cpp"
#include <hwy/foreach_target.h>

#include "oracle/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

std::size_t next_of_note(const Planes& planes, const double* got, std::size_t first,
                         std::size_t count, double worst) {
  if (worst < 0) return first;
  const Planes want = planes;
  const V share = all(std::min(worst, 1.0) * (1 - 0x1p-50));
  for (std::size_t i = first; i < count; i += width) {
    const V x = hn::LoadU(d, got + i);
    const V value = hn::LoadU(d, want.value + i);
    const V low = hn::LoadU(d, want.low + i);
    const V high = hn::LoadU(d, want.high + i);
    const M accepted = are_usual(flags_at(want, i)) ? (low <= x) & (x <= high)
                                                    : load(want, i).accepts(x) & !hn::IsNaN(x);
    const V reach = pick(x > value, high - value, value - low);
    const M noted = !(accepted & ((x == value) | (hn::Abs(x - value) < share * reach)));
    if (any(noted)) return std::min(i + hn::FindKnownFirstTrue(d, noted), count);
  }
  return count;
}

std::size_t next_loose_range(const Planes& planes, const double* got, std::size_t first,
                             std::size_t count, double share, double least_size) {
  const Planes want = planes;
  for (std::size_t i = first; i < count && !want.are_points(); i += width) {
    const V value = hn::LoadU(d, want.value + i);
    const V low = hn::LoadU(d, want.low + i);
    const V high = hn::LoadU(d, want.high + i);
    const V limit = all(share) * hn::Max(hn::Abs(value), all(least_size));
    const M tight = (high - value <= limit) & (value - low <= limit) & is_finite(value);
    const M loose = (low < high) & !(tight | (hn::LoadU(d, got + i) == value));
    if (any(loose)) return std::min(i + hn::FindKnownFirstTrue(d, loose), count);
  }
  return count;
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(next_of_note);
HWY_EXPORT(next_loose_range);

std::size_t next_loose_range(const Planes& want, const double* got, std::size_t first,
                             std::size_t count, double share, double least_size) {
  return HWY_DYNAMIC_DISPATCH(next_loose_range)(want, got, first, count, share, least_size);
}

std::size_t next_of_note(const Planes& want, const double* got, std::size_t first,
                         std::size_t count, double worst) {
  return HWY_DYNAMIC_DISPATCH(next_of_note)(want, got, first, count, worst);
}

}  // namespace opdiff
#endif
