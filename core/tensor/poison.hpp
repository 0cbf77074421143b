#pragma once

// What fills the memory that holds no input.

#include "opdiff/tensor.hpp"

namespace opdiff {

enum class Filler : std::uint8_t { input_poison, output_poison, zeros };

/// Some kibibytes of it, a whole number of elements.
std::span<const std::byte> filler(DType dtype, Filler kind);

/// Whether an element still holds a poison that outputs start with.
bool is_output_poison(DType dtype, const std::byte* element);

/// `bytes` of `pattern`, repeated.
std::vector<std::byte> repeated(std::span<const std::byte> pattern, std::size_t bytes);

}  // namespace opdiff
