#include "tensor/number.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "tensor/single.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr double f64_max = std::numeric_limits<double>::max();
constexpr double f32_max = std::numeric_limits<float>::max();

// An i64 is carried in an f64, so its range here is that of the integers that an f64 holds.
constexpr std::array<Format, 11> formats{{
    {"f64", 8, 53, -f64_max, f64_max, 0x1p-1022, 0x1p-53},
    {"f32", 4, 24, -f32_max, f32_max, 0x1p-126, 0x1p-24},
    {"f16", 2, 11, -65504, 65504, 0x1p-14, 0x1p-11},
    {"bf16", 2, 8, -0x1.fep127, 0x1.fep127, 0x1p-126, 0x1p-8},
    {"e4m3", 1, 4, -448, 448, 0x1p-6, 0x1p-4},
    {"e5m2", 1, 3, -57344, 57344, 0x1p-14, 0x1p-3},
    {"i8", 1, 0, -128, 127, 0, 0},
    {"u8", 1, 0, 0, 255, 0, 0},
    {"i32", 4, 0, -0x1p31, 0x1p31 - 1, 0, 0},
    {"i64", 8, 0, -0x1p53 + 1, 0x1p53 - 1, 0, 0},
    {"bool", 1, 0, 0, 1, 0, 0},
}};

/// What C, NumPy, PyTorch, ONNX, safetensors and oneDNN call each of `formats`, in lower case.
/// float8_e4m3 is left out: in ml_dtypes that is another type, which has infinities.
constexpr std::array<std::array<std::string_view, 6>, formats.size()> other_names{{
    {"float64", "fp64", "double"},
    {"float32", "fp32", "float", "single"},
    {"float16", "fp16", "half"},
    {"bfloat16"},
    {"float8_e4m3fn", "float8e4m3fn", "f8e4m3fn", "e4m3fn", "f8_e4m3", "fp8_e4m3"},
    {"float8_e5m2", "float8e5m2", "f8e5m2", "f8_e5m2", "fp8_e5m2"},
    {"int8", "int8_t", "s8"},
    {"uint8", "uint8_t"},
    {"int32", "int32_t", "s32", "int"},
    {"int64", "int64_t", "s64", "long"},
    {"boolean", "bool_"},
}};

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

struct Runs {
  void (*decode)(const std::byte*, std::span<double>);
  void (*encode)(std::span<const double>, std::byte*);
};

template <class... Codecs>
constexpr std::array<Runs, formats.size()> runs_of{Runs{decode_run<Codecs>, encode_run<Codecs>}...};

constexpr auto runs =
    runs_of<Native<double>, Native<float>, Narrow<std::uint16_t, 5>, Narrow<std::uint16_t, 8>,
            Narrow<std::uint8_t, 4, false>, Narrow<std::uint8_t, 5>, Native<std::int8_t>,
            Native<std::uint8_t>, Native<std::int32_t>, Native<std::int64_t>, Boolean>;

}  // namespace

const Format& format_of(DType dtype) { return formats[static_cast<std::size_t>(dtype)]; }
std::string_view to_string(DType dtype) { return format_of(dtype).name; }
std::int64_t size_of(DType dtype) { return format_of(dtype).bytes; }
bool is_float(DType dtype) { return format_of(dtype).precision != 0; }

DType parse_dtype(std::string_view name) {
  std::string word(name.substr(name.rfind('.') + 1));  // as in torch.float32
  for (char& letter : word)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (std::size_t i = 0; i < formats.size() && !word.empty(); ++i) {
    if (formats[i].name == word || std::ranges::count(other_names[i], word) > 0)
      return static_cast<DType>(i);
  }
  // The nearest name would mislead: that to uint16 is a float.
  std::array<std::string_view, formats.size()> names;
  std::ranges::transform(formats, names.begin(), &Format::name);
  throw Error(fmt::format("unknown dtype '{}'; opdiff has {}", name, fmt::join(names, ", ")));
}

void decode_all(DType dtype, const std::byte* from, std::span<double> to) {
  const std::size_t done = dtype == DType::f32 && to.size() > 1 ? decode_vectors(from, to) : 0;
  runs[static_cast<std::size_t>(dtype)].decode(from + (done * sizeof(float)), to.subspan(done));
}

void encode_all(DType dtype, std::span<const double> from, std::byte* to) {
  const std::size_t done = dtype == DType::f32 && from.size() > 1 ? encode_vectors(from, to) : 0;
  runs[static_cast<std::size_t>(dtype)].encode(from.subspan(done), to + (done * sizeof(float)));
}

double decode(DType dtype, const std::byte* from) {
  double value = 0;
  decode_all(dtype, from, {&value, 1});
  return value;
}

void encode(DType dtype, double value, std::byte* to) { encode_all(dtype, {&value, 1}, to); }

}  // namespace opdiff
