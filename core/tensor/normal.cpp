
#include <numbers>

#include "tensor/random.hpp"
#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/normal.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {

/// The top bits pick one of `cells`, and the next 53 a place within it.
template <int CellBits>
std::size_t fill_vectors(const std::uint64_t* cells, std::uint64_t key, std::uint64_t first,
                         std::span<double> values) {
  const auto number = [](std::uint64_t x) HWY_ATTR { return hn::Set(d_bits, x); };
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;  // as in `random_bits`
  auto counter = (hn::Iota(d_bits, first + 1) * number(step)) + number(key);
  std::size_t i = 0;
  for (; i + width <= values.size(); i += width) {
    auto z = (counter ^ hn::ShiftRight<30>(counter)) * number(0xbf58476d1ce4e5b9);
    z = (z ^ hn::ShiftRight<27>(z)) * number(0x94d049bb133111eb);
    hn::StoreU(hn::BitCast(d, z ^ hn::ShiftRight<31>(z)), d, &values[i]);
    counter = counter + number(step * width);
  }
  // Plain loads are faster than a gather.
  constexpr std::size_t batch = 128;
  HWY_ALIGN std::uint64_t found[batch];
  const hn::RebindToSigned<D> d_signed;
  for (std::size_t start = 0; start < i; start += batch) {
    const std::size_t count = std::min(batch, i - start);
#pragma GCC unroll 4
    for (std::size_t j = 0; j < count; ++j)
      found[j] = cells[std::bit_cast<std::uint64_t>(values[start + j]) >> (64 - CellBits)];
    for (std::size_t j = 0; j < count; j += width) {
      const auto bits = hn::BitCast(d_bits, hn::LoadU(d, &values[start + j]));
      const auto cell = hn::Load(d_bits, found + j);
      const auto real = [&](auto x) HWY_ATTR { return hn::ConvertTo(d, hn::BitCast(d_signed, x)); };
      const V place = real(hn::ShiftRight<11>(hn::ShiftLeft<CellBits>(bits))) * all(0x1p-53);
      const V size = (real(cell & number(0xffffffff)) + (real(hn::ShiftRight<32>(cell)) * place)) *
                     all(0x1p-18);
      hn::StoreU(hn::Xor(size, hn::BitCast(d, hn::ShiftLeft<63>(bits))), d, &values[start + j]);
    }
  }
  return i;
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {
namespace {

constexpr int cell_bits = 11;

/// Quantiles of the normal's magnitude, in steps of 2^-18: too coarse for the C library to matter.
/// A cell has its start in its low half, and its width in its high half.
std::vector<std::uint64_t> make_cells() {
  constexpr int count = 1 << cell_bits;
  std::vector<std::uint64_t> cells(count + 1, 5 << 18);
  double x = 0;
  for (int i = 0; i < count; ++i) {
    for (int step = 0; step < 6; ++step) {
      const double density = std::exp(-x * x / 2) * std::sqrt(2 / std::numbers::pi);
      x -= (std::erf(x / std::numbers::sqrt2) - (static_cast<double>(i) / count)) / density;
    }
    cells[i] = std::llrint(x * 0x1p18);
  }
  for (int i = 0; i < count; ++i) cells[i] |= (cells[i + 1] - cells[i]) << 32;
  return cells;
}

const std::uint64_t* cells() {
  static const std::vector<std::uint64_t> table = make_cells();
  return table.data();
}

}  // namespace

double normal_from(std::uint64_t bits) {
  const std::uint64_t cell = cells()[bits >> (64 - cell_bits)];
  const double start = static_cast<std::uint32_t>(cell);
  const double width = static_cast<std::uint32_t>(cell >> 32);
  const double size = (start + (width * unit_interval(bits << cell_bits))) * 0x1p-18;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) ^ (bits << 63));
}

void fill_normal(std::uint64_t key, std::uint64_t first, std::span<double> values) {
  HWY_EXPORT_T(fill, fill_vectors<cell_bits>);
  for (std::size_t i = HWY_DYNAMIC_DISPATCH_T(fill)(cells(), key, first, values); i < values.size();
       ++i)
    values[i] = normal_from(random_bits(key, first + i));
}

}  // namespace opdiff
#endif
