#include "tensor/poison.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "tensor/number.hpp"

namespace opdiff {
namespace {

constexpr std::size_t piece = 8192;
using Piece = std::array<std::byte, piece>;

/// A NaN, or else an unlikely value.
std::uint64_t poison_of(DType dtype, bool output) {
  if (format_of(dtype).has_nan) return format_of(dtype).poison_nans[output ? 1 : 0];
  if (is_packed(dtype)) return output ? 0xc : 0x7;
  return output ? 0x6b6b6b6b6b6b6b6b : 0x5a5a5a5a5a5a5a5a;
}

/// For each dtype, its two poisons.
std::vector<Piece> poisons() {
  std::vector<Piece> all(2 * all_formats().size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto dtype = static_cast<DType>(i / 2);
    const std::uint64_t poison = poison_of(dtype, i % 2 == 1);
    const std::size_t size = size_of(dtype);
    for (std::size_t at = 0; at < piece; at += size) std::memcpy(&all[i][at], &poison, size);
  }
  return all;
}

}  // namespace

std::span<const std::byte> filler(DType dtype, Filler kind) {
  static const std::vector<Piece> all = poisons();
  static constexpr Piece zeros{};
  if (kind == Filler::zeros) return zeros;
  return all[(2 * static_cast<std::size_t>(dtype)) + static_cast<std::size_t>(kind)];
}

bool is_output_poison(DType dtype, const std::byte* element) {
  const auto is = [&](std::uint64_t poison) {
    return std::memcmp(element, &poison, size_of(dtype)) == 0;
  };
  return is(poison_of(dtype, true)) || (lacks_poison(dtype) && is(poison_of(dtype, false)));
}

std::vector<std::byte> repeated(std::span<const std::byte> pattern, std::size_t bytes) {
  std::vector<std::byte> result;
  result.reserve(bytes);
  while (result.size() < bytes) {
    const auto part = pattern.first(std::min(pattern.size(), bytes - result.size()));
    result.insert(result.end(), part.data(), part.data() + part.size());
  }
  return result;
}

}  // namespace opdiff
