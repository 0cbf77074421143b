#pragma once

// Between f32 and f64, in whole vectors. Each gives how many elements it has done.

#include <cstddef>
#include <span>

namespace opdiff {

std::size_t decode_vectors(const std::byte* from, std::span<double> to);
std::size_t encode_vectors(std::span<const double> from, std::byte* to);

}  // namespace opdiff
