#include "check/poison.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace opdiff {
namespace {

constexpr std::size_t piece = 8192;
using Piece = std::array<std::byte, piece>;

/// Quiet NaNs that no arithmetic makes by itself, and for integers, unlikely values.
std::uint64_t poison_of(DType dtype, bool output) {
  switch (dtype) {
    case DType::f64:
      return output ? 0x7ffbeef0beef0002 : 0x7ffdead0dead0001;
    case DType::f32:
      return output ? 0x7febeef2 : 0x7fdadea1;
    case DType::f16:
      return output ? 0x7ebe : 0x7fad;
    case DType::bf16:
      return output ? 0x7feb : 0x7fda;
    case DType::e4m3:
    case DType::e5m2:
      return output ? 0xff : 0x7f;
    default:
      return output ? 0x6b6b6b6b6b6b6b6b : 0x5a5a5a5a5a5a5a5a;
  }
}

/// For each dtype, its two poisons.
std::vector<Piece> poisons() {
  std::vector<Piece> all(2 * (static_cast<std::size_t>(DType::boolean) + 1));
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
  const std::uint64_t poison = poison_of(dtype, true);
  return std::memcmp(element, &poison, size_of(dtype)) == 0;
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

void write_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern) {
  for (std::size_t done = 0; done < bytes; done += pattern.size())
    backend.write(buffer, offset + done, pattern.first(std::min(pattern.size(), bytes - done)));
}

bool holds_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern) {
  alignas(64) Piece found;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t at = done % pattern.size();
    const std::size_t count = std::min({piece, pattern.size() - at, bytes - done});
    backend.read(buffer, offset + done, {found.data(), count});
    if (std::memcmp(found.data(), &pattern[at], count) != 0) return false;
    done += count;
  }
  return true;
}

}  // namespace opdiff
