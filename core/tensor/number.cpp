#include "tensor/number.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

template <class T>
struct Native {
  using Bits = T;
  static double decode(T bits) { return static_cast<double>(bits); }
  static T encode(double value) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(value)) return 0;
      if (value <= static_cast<double>(Limits::min())) return Limits::min();
      if (value >= static_cast<double>(Limits::max())) return Limits::max();
    }
    return static_cast<T>(value);
  }
};

struct Boolean : Native<std::uint8_t> {
  static std::uint8_t encode(double value) { return value != 0 ? 1 : 0; }
};

/// A float narrower than f32. With no infinity (e4m3), only the code of all ones is NaN.
template <class T, int ExponentBits, bool HasInfinity = true>
struct Narrow {
  using Bits = T;
  static constexpr int fraction_bits = (8 * static_cast<int>(sizeof(T))) - 1 - ExponentBits;
  static constexpr int dropped = 52 - fraction_bits;
  static constexpr std::uint64_t sign = 1U << (fraction_bits + ExponentBits);
  static constexpr std::uint64_t nan = sign - 1;
  static constexpr std::uint64_t overflow = HasInfinity ? sign - (1U << fraction_bits) : nan;
  static constexpr std::uint64_t rebias = 1024ULL - (1U << (ExponentBits - 1));
  static constexpr auto least_normal = std::bit_cast<double>((rebias + 1) << 52);
  static constexpr double least = least_normal / (1U << fraction_bits);

  static double decode(T bits) {
    const std::uint64_t code = bits & nan;
    auto magnitude = std::bit_cast<double>((code << dropped) + (rebias << 52));
    if (code >> fraction_bits == 0) magnitude = static_cast<double>(code) * least;
    if (code >= overflow) magnitude = HasInfinity && code == overflow ? infinity : not_a_number;
    return (bits & sign) != 0 ? -magnitude : magnitude;
  }

  static T encode(double value) {
    const double magnitude = std::abs(value);
    std::uint64_t code = nan;
    if (magnitude < least_normal) {
      code = static_cast<std::uint64_t>(std::rint(magnitude / least));
    } else if (!std::isnan(value)) {
      const std::uint64_t bits = std::bit_cast<std::uint64_t>(magnitude) - (rebias << 52);
      const std::uint64_t to_even = (1ULL << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
      code = std::min((bits + to_even) >> dropped, overflow);
    }
    return static_cast<T>(std::signbit(value) ? code | sign : code);
  }
};

template <int Lowest>
struct Nibble {
  using Bits = std::uint8_t;
  static double decode(Bits bits) { return ((bits - Lowest) & 0xf) + Lowest; }
  static Bits encode(double value) {
    return std::clamp<int>(Native<std::int8_t>::encode(value), Lowest, Lowest + 15) & 0xf;
  }
};

/// It has no NaN and no infinity, so it saturates.
struct E2m1 {
  using Bits = std::uint8_t;
  static constexpr std::array<double, 8> magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  static double decode(Bits bits) {
    return (bits & 8) != 0 ? -magnitudes[bits & 7] : magnitudes[bits & 7];
  }
  static Bits encode(double value) {
    const double nearest = format_of(DType::e2m1).round(std::fmin(std::abs(value), 6));
    return (std::ranges::find(magnitudes, nearest) - magnitudes.begin()) |
           (std::signbit(value) ? 8 : 0);
  }
};

/// A power of two, with no sign and no zero. A tie rounds up, as in PyTorch.
struct E8m0 {
  using Bits = std::uint8_t;
  static double decode(Bits bits) {
    return bits == 0xff ? not_a_number : std::ldexp(1, bits - 127);
  }
  static Bits encode(double value) {
    const double nearest = format_of(DType::e8m0).round(std::max(std::abs(value), 0x1p-127));
    return std::isfinite(nearest) ? std::ilogb(nearest) + 127 : 0xff;
  }
};

template <class Codec>
void decode_run(const std::byte* from, std::span<double> to) {
  for (double& value : to) {
    typename Codec::Bits bits;
    std::memcpy(&bits, from, sizeof bits);
    from += sizeof bits;
    value = Codec::decode(bits);
  }
}

template <class Codec>
void encode_run(std::span<const double> from, std::byte* to) {
  for (const double value : from) {
    const auto bits = Codec::encode(value);
    std::memcpy(to, &bits, sizeof bits);
    to += sizeof bits;
  }
}

template <class Codec>
constexpr Format::Codec codec{decode_run<Codec>, encode_run<Codec>};

constexpr double f64_max = std::numeric_limits<double>::max();
constexpr double f32_max = std::numeric_limits<float>::max();

// In the order of `DType`.
// clang-format off
constexpr Format formats[]{
    {.name = "f64", .other_names = {"float64", "fp64", "double"},
     .bits = 64, .precision = 53, .lowest = -f64_max, .largest = f64_max, .least_normal = 0x1p-1022,
     .has_nan = true, .has_infinity = true, .poison_nans = {0x7ffdead0dead0001, 0x7ffbeef0beef0002},
     .codec = codec<Native<double>>},
    {.name = "f32", .other_names = {"float32", "fp32", "float", "single"},
     .bits = 32, .precision = 24, .lowest = -f32_max, .largest = f32_max, .least_normal = 0x1p-126,
     .has_nan = true, .has_infinity = true, .poison_nans = {0x7fdadea1, 0x7febeef2},
     .codec = codec<Native<float>>},
    {.name = "f16", .other_names = {"float16", "fp16", "half"},
     .bits = 16, .precision = 11, .lowest = -65504, .largest = 65504, .least_normal = 0x1p-14,
     .has_nan = true, .has_infinity = true, .poison_nans = {0x7fad, 0x7ebe},
     .codec = codec<Narrow<std::uint16_t, 5>>},
    {.name = "bf16", .other_names = {"bfloat16"},
     .bits = 16, .precision = 8, .lowest = -0x1.fep127, .largest = 0x1.fep127, .least_normal = 0x1p-126,
     .has_nan = true, .has_infinity = true, .poison_nans = {0x7fda, 0x7feb},
     .codec = codec<Narrow<std::uint16_t, 8>>},
    // float8_e4m3 is left out: in ml_dtypes that is another type, which has infinities.
    {.name = "e4m3",
     .other_names = {"float8_e4m3fn", "float8e4m3fn", "f8e4m3fn", "e4m3fn", "f8_e4m3", "fp8_e4m3"},
     .bits = 8, .precision = 4, .lowest = -448, .largest = 448, .least_normal = 0x1p-6,
     .has_nan = true, .poison_nans = {0x7f, 0xff}, .codec = codec<Narrow<std::uint8_t, 4, false>>},
    {.name = "e5m2", .other_names = {"float8_e5m2", "float8e5m2", "f8e5m2", "f8_e5m2", "fp8_e5m2"},
     .bits = 8, .precision = 3, .lowest = -57344, .largest = 57344, .least_normal = 0x1p-14,
     .has_nan = true, .has_infinity = true, .poison_nans = {0x7f, 0xff},
     .codec = codec<Narrow<std::uint8_t, 5>>},
    {.name = "i8", .other_names = {"int8", "int8_t", "s8"},
     .bits = 8, .lowest = -128, .largest = 127, .codec = codec<Native<std::int8_t>>},
    {.name = "u8", .other_names = {"uint8", "uint8_t"},
     .bits = 8, .largest = 255, .codec = codec<Native<std::uint8_t>>},
    {.name = "i32", .other_names = {"int32", "int32_t", "s32", "int"},
     .bits = 32, .lowest = -0x1p31, .largest = 0x1p31 - 1, .codec = codec<Native<std::int32_t>>},
    // An i64 is carried in an f64, so its range here is that of the integers that an f64 holds.
    {.name = "i64", .other_names = {"int64", "int64_t", "s64", "long"},
     .bits = 64, .lowest = -0x1p53 + 1, .largest = 0x1p53 - 1, .codec = codec<Native<std::int64_t>>},
    {.name = "bool", .other_names = {"boolean", "bool_"},
     .bits = 8, .largest = 1, .codec = codec<Boolean>},
    {.name = "i16", .other_names = {"int16", "int16_t", "s16", "short"},
     .bits = 16, .lowest = -32768, .largest = 32767, .codec = codec<Native<std::int16_t>>},
    {.name = "u16", .other_names = {"uint16", "uint16_t"},
     .bits = 16, .largest = 65535, .codec = codec<Native<std::uint16_t>>},
    {.name = "u32", .other_names = {"uint32", "uint32_t"},
     .bits = 32, .largest = 0x1p32 - 1, .codec = codec<Native<std::uint32_t>>},
    {.name = "u64", .other_names = {"uint64", "uint64_t"},
     .bits = 64, .largest = 0x1p53 - 1, .codec = codec<Native<std::uint64_t>>},
    {.name = "i4", .other_names = {"int4", "s4"},
     .bits = 4, .lowest = -8, .largest = 7, .codec = codec<Nibble<-8>>},
    {.name = "u4", .other_names = {"uint4"},
     .bits = 4, .largest = 15, .codec = codec<Nibble<0>>},
    {.name = "e2m1",
     .other_names = {"float4_e2m1fn", "float4_e2m1fn_x2", "float4e2m1", "f4_e2m1", "f4", "fp4"},
     .bits = 4, .precision = 2, .lowest = -6, .largest = 6, .least_normal = 1, .codec = codec<E2m1>},
    {.name = "e8m0", .other_names = {"float8_e8m0fnu", "float8e8m0", "f8_e8m0", "ue8m0"},
     .bits = 8, .precision = 1, .lowest = 0x1p-127, .largest = 0x1p127, .least_normal = 0x1p-127,
     .has_nan = true, .poison_nans = {0xff, 0xff}, .codec = codec<E8m0>},
};
// clang-format on

}  // namespace

std::span<const Format> all_formats() { return formats; }
const Format& format_of(DType dtype) { return formats[static_cast<std::size_t>(dtype)]; }
std::string_view to_string(DType dtype) { return format_of(dtype).name; }
std::int64_t size_of(DType dtype) { return format_of(dtype).bytes; }
bool is_float(DType dtype) { return format_of(dtype).precision != 0; }

DType parse_dtype(std::string_view name) {
  const std::string word =
      lower_case(std::string(name.substr(name.rfind('.') + 1)));  // as in torch.float32
  for (std::size_t i = 0; i < std::size(formats) && !word.empty(); ++i) {
    if (formats[i].name == word || std::ranges::count(formats[i].other_names, word) > 0)
      return static_cast<DType>(i);
  }
  // The nearest name would mislead: that to int2 is int32.
  std::array<std::string_view, std::size(formats)> names;
  std::ranges::transform(formats, names.begin(), &Format::name);
  throw Error(fmt::format("unknown dtype '{}'; opdiff has {}", name, fmt::join(names, ", ")));
}

double decode(DType dtype, const std::byte* from) {
  double value = 0;
  format_of(dtype).codec.decode(from, {&value, 1});
  return value;
}

void encode(DType dtype, double value, std::byte* to) {
  format_of(dtype).codec.encode({&value, 1}, to);
}

}  // namespace opdiff
