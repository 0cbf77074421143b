#pragma once

// Normal numbers from random bits, the same on every machine.

#include <cstdint>
#include <span>

namespace opdiff {

double normal_from(std::uint64_t bits);
/// `normal_from(random_bits(key, index))`, for the indices from `first` on.
void fill_normal(std::uint64_t key, std::uint64_t first, std::span<double> values);

}  // namespace opdiff
