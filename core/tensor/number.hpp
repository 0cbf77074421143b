#pragma once

// The number formats: their limits, their spacing, and rounding to them.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "opdiff/tensor.hpp"

namespace opdiff {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The traits of a dtype. number.cpp has the table, with a row for each.
struct Format {
  std::string_view name;
  /// What C, NumPy, PyTorch, ONNX, safetensors and oneDNN call it, in lower case.
  std::array<std::string_view, 6> other_names;
  int bits;
  int precision = 0;  ///< significand bits, the hidden one included; 0 for an integer
  double lowest = 0;
  double largest = 0;
  double least_normal = 0;
  bool has_nan = false;
  bool has_infinity = false;
  /// Two quiet NaNs that no arithmetic makes by itself: around inputs, and in unwritten outputs.
  std::array<std::uint64_t, 2> poison_nans{};
  struct Codec {
    void (*decode)(const std::byte*, std::span<double>);
    void (*encode)(std::span<const double>, std::byte*);
  } codec;

  int bytes = (bits + 7) / 8;
  double unit_roundoff = precision == 0 ? 0 : 1 / static_cast<double>(1ULL << precision);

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

std::span<const Format> all_formats();
const Format& format_of(DType dtype);
DType parse_dtype(std::string_view name);

/// Of eight bits or fewer. Such a dtype is for storage: products and float arithmetic widen it.
inline bool is_tiny(DType dtype) { return format_of(dtype).bits <= 8; }
/// Whether a buffer holds two elements in a byte.
inline bool is_packed(DType dtype) { return format_of(dtype).bits < 8; }
/// Whether each pattern of its few bits is a number that a result may well be, so that no poison
/// stands out.
inline bool lacks_poison(DType dtype) {
  return is_tiny(dtype) && !format_of(dtype).has_nan && dtype != DType::boolean;
}
/// The oracle carries these in an f64, and so knows them only up to 2^53.
inline bool is_long_integer(DType dtype) { return !is_float(dtype) && format_of(dtype).bits == 64; }
inline bool is_tiny_float(DType dtype) { return is_float(dtype) && is_tiny(dtype); }
inline bool is_tiny_integer(DType dtype) {
  return !is_float(dtype) && is_tiny(dtype) && dtype != DType::boolean;
}
/// One that numbers are quantised to, with a scale.
inline bool is_quantised_type(DType dtype) {
  return is_tiny(dtype) && dtype != DType::boolean && dtype != DType::e8m0;
}
/// A float that ops compute in: f64, f32, f16 or bf16.
inline bool is_arithmetic_float(DType dtype) { return is_float(dtype) && !is_tiny(dtype); }
inline bool is_half(DType dtype) { return is_float(dtype) && format_of(dtype).bits == 16; }
inline bool is_signed(DType dtype) { return format_of(dtype).lowest < 0; }

/// The type in which `dtype` is computed by default: f32 for narrower floats.
inline DType compute_type(DType dtype) {
  return is_float(dtype) && dtype != DType::f64 ? DType::f32 : dtype;
}

/// `decode` and `encode` over dense runs.
void decode_all(DType dtype, const std::byte* from, std::span<double> to);
void encode_all(DType dtype, std::span<const double> from, std::byte* to);

}  // namespace opdiff
