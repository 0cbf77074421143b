// Dense runs to and from f64. Those of f32 go in whole vectors, as far as they can.

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/single.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

/// Each of these two gives how many elements it has done.
std::size_t decode_vectors(const std::byte* from, std::span<double> to) {
  std::size_t i = 0;
  for (; i + width <= to.size(); i += width)
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(d_f32, reinterpret_cast<const float*>(from) + i)), d,
               &to[i]);
  return i;
}

std::size_t encode_vectors(std::span<const double> from, std::byte* to) {
  std::size_t i = 0;
  for (; i + width <= from.size(); i += width)
    hn::StoreU(hn::DemoteTo(d_f32, hn::LoadU(d, &from[i])), d_f32,
               reinterpret_cast<float*>(to) + i);
  return i;
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(decode_vectors);
HWY_EXPORT(encode_vectors);

void decode_all(DType dtype, const std::byte* from, std::span<double> to) {
  std::size_t done = 0;
  if (dtype == DType::f32 && to.size() > 1) done = HWY_DYNAMIC_DISPATCH(decode_vectors)(from, to);
  format_of(dtype).codec.decode(from + (done * sizeof(float)), to.subspan(done));
}

void encode_all(DType dtype, std::span<const double> from, std::byte* to) {
  std::size_t done = 0;
  if (dtype == DType::f32 && from.size() > 1) done = HWY_DYNAMIC_DISPATCH(encode_vectors)(from, to);
  format_of(dtype).codec.encode(from.subspan(done), to + (done * sizeof(float)));
}

}  // namespace opdiff
#endif
