#pragma once

// The number formats: their limits, their spacing, and rounding to them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "opdiff/tensor.hpp"

namespace opdiff {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Format {
  std::string_view name;
  int bytes;
  int precision;  ///< significand bits, the hidden one included; 0 for an integer
  double lowest;
  double largest;
  double least_normal;
  double unit_roundoff;

  /// The spacing of the numbers around `x`. For an integer format, 1.
  double ulp(double x) const {
    if (precision == 0) return 1;
    constexpr std::uint64_t exponent_mask = 0x7ffULL << 52;
    const double magnitude = std::clamp(std::abs(x), least_normal, largest);
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) & exponent_mask) *
           (2 * unit_roundoff);
  }

  /// `x` rounded to nearest even, which past the largest float is infinity.
  double round(double x) const {
    if (!std::isfinite(x)) return x;
    const double step = ulp(x);
    const double rounded = std::rint(x / step) * step;
    return precision != 0 && std::abs(rounded) > largest ? std::copysign(infinity, x) : rounded;
  }
};

const Format& format_of(DType dtype);
DType parse_dtype(std::string_view name);

/// The type in which `dtype` is computed by default: f32 for narrower floats.
inline DType compute_type(DType dtype) {
  return is_float(dtype) && dtype != DType::f64 ? DType::f32 : dtype;
}

/// `decode` and `encode` over dense runs.
void decode_all(DType dtype, const std::byte* from, std::span<double> to);
void encode_all(DType dtype, std::span<const double> from, std::byte* to);

}  // namespace opdiff
