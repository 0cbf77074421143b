// Dense runs to and from f64. Those of f32, and those from bf16, go in whole vectors.

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/single.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

/// Each of these gives how many elements it has done.
std::size_t decode_vectors(const std::byte* from, std::span<double> to) {
  std::size_t i = 0;
  for (; i + width <= to.size(); i += width)
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(d_f32, reinterpret_cast<const float*>(from) + i)), d,
               &to[i]);
  return i;
}

/// It leaves the rest to the dtype's own codec from the first NaN on.
std::size_t decode_bf16_vectors(const std::byte* from, std::span<double> to) {
  constexpr hn::Rebind<std::uint16_t, D> d_half;
  constexpr hn::Rebind<std::uint32_t, D> d_word;
  std::size_t i = 0;
  for (; i + width <= to.size(); i += width) {
    const auto bits = hn::LoadU(d_half, reinterpret_cast<const std::uint16_t*>(from) + i);
    const V x =
        hn::PromoteTo(d, hn::BitCast(d_f32, hn::ShiftLeft<16>(hn::PromoteTo(d_word, bits))));
    if (any(hn::IsNaN(x))) break;
    hn::StoreU(x, d, &to[i]);
  }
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
HWY_EXPORT(decode_bf16_vectors);
HWY_EXPORT(encode_vectors);

void decode_all(DType dtype, const std::byte* from, std::span<double> to) {
  std::size_t done = 0;
  if (dtype == DType::f32 && to.size() > 1) done = HWY_DYNAMIC_DISPATCH(decode_vectors)(from, to);
  if (dtype == DType::bf16 && to.size() > 1)
    done = HWY_DYNAMIC_DISPATCH(decode_bf16_vectors)(from, to);
  format_of(dtype).codec.decode(from + (done * size_of(dtype)), to.subspan(done));
}

void encode_all(DType dtype, std::span<const double> from, std::byte* to) {
  std::size_t done = 0;
  if (dtype == DType::f32 && from.size() > 1) done = HWY_DYNAMIC_DISPATCH(encode_vectors)(from, to);
  format_of(dtype).codec.encode(from.subspan(done), to + (done * sizeof(float)));
}

}  // namespace opdiff
#endif
