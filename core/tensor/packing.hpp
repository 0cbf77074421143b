#pragma once

// 4-bit elements lie two to a byte in buffers and files, and one to a byte everywhere else.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace opdiff {

inline constexpr std::byte low_half{0xf};

inline std::byte nibble_at(const std::byte* packed, std::int64_t position) {
  return (packed[position / 2] >> (4 * (position % 2))) & low_half;
}

inline void set_nibble(std::byte* packed, std::int64_t position, std::byte code) {
  const auto shift = 4 * (position % 2);
  packed[position / 2] &= ~(low_half << shift);
  packed[position / 2] |= (code & low_half) << shift;
}

std::vector<std::byte> packed_nibbles(std::span<const std::byte> codes);
std::vector<std::byte> unpacked_nibbles(std::span<const std::byte> packed, std::int64_t count);

}  // namespace opdiff
