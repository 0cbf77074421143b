#pragma once

// The vector code of a sweep.

#include <functional>

#include "oracle/ranges.hpp"

namespace opdiff {

/// Bin `k` counts the errors up to 2^(k-1) ULP that no bin before it has. The last has the rest.
using UlpHistogram = std::array<std::uint64_t, 34>;

struct Measured {
  UlpHistogram histogram{};
  double worst_ratio = 0;
  double max_ulp = -1;
  std::size_t max_at = 0;               ///< the first with that error
  std::vector<std::uint32_t> rejected;  ///< in order
};

/// Results to measure, and their ranges. A whole vector may be read at the end of each array.
struct Block {
  Planes want;
  DType dtype;
  const std::byte* got;
  /// If the contract lets subnormals be flushed, the least normal number; otherwise 0.
  double flushed_below = 0;
  /// The operands, if some may be subnormal.
  std::array<const double*, 2> operands{};
  /// Whether an operand of this result is a NaN with the poison's payload, which may pass through.
  std::function<bool(std::size_t)> may_echo_poison;
};

/// Adds those from `first` up to `end`.
void measure(const Block& block, std::size_t first, std::size_t end, Measured& measured);

/// Writes 32-bit numbers from `first` on. There are a multiple of 16.
void count_up(std::uint32_t first, std::span<std::byte> to);

}  // namespace opdiff
