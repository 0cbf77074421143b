#include "opdiff/fill.hpp"

#include <fmt/format.h>

#include <array>

#include "tensor/number.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

using Element = Fill::Element;

/// More random bits for the same element.
std::uint64_t more(const Element& e, std::uint64_t n = 0) { return random_bits(e.bits, n); }
double with_sign(const Element& e, double x) { return (e.bits & 1) != 0 ? -x : x; }
double between(std::uint64_t bits, double low, double high) {
  return low + ((high - low) * unit_interval(bits));
}

double unit_normal(const Element& e) { return normal_from(e.bits); }

double normal_value(const Element& e) {
  if (is_float(e.dtype)) return unit_normal(e);
  if (e.dtype == DType::boolean) return static_cast<double>(e.bits & 1);
  const bool is_nibble = is_packed(e.dtype);
  const double middle = is_signed(e.dtype) ? 0 : is_nibble ? 8 : 128;
  return std::rint((is_nibble ? 4 : 40) * unit_normal(e)) + middle;
}

/// Either sign, a full significand, and an exponent from `low` up to `high`.
double any_exponent(const Element& e, int low, int high) {
  const int exponent = low + static_cast<int>(more(e) % (high - low));
  return with_sign(e, std::ldexp(between(e.bits, 1, 2), exponent));
}

int least_exponent(const Element& e) {
  return is_float(e.dtype) ? std::ilogb(format_of(e.dtype).least_normal) : 0;
}

double tiny_value(const Element& e) {
  return any_exponent(e, std::clamp(least_exponent(e), -30, -9), -8);
}

double whole_range_value(const Element& e) {
  const Format& format = format_of(e.dtype);
  const double value = is_float(e.dtype)
                           ? any_exponent(e, least_exponent(e), std::ilogb(format.largest) + 1)
                           : std::floor(between(e.bits, format.lowest, format.largest + 1));
  return std::clamp(value, format.lowest, format.largest);
}

double masked_value(const Element& e) {
  const auto row = static_cast<std::uint64_t>(e.index / e.row);
  const std::int64_t column = e.index % e.row;
  const std::uint64_t kind = (row + e.key) % 4;
  const bool in_block = (kind == 1 && 4 * column < 3 * e.row) || (kind == 2 && 4 * column >= e.row);
  const bool whole_row = row % 8 == 2;
  return whole_row || in_block || more(e) % 4 == 0 ? -infinity : unit_normal(e);
}

double special_value(const Element& e) {
  const Format& format = format_of(e.dtype);
  const double subnormal = format.least_normal * unit_interval(e.bits);
  // A row's last seven elements, which are a vector kernel's tail, hold one of each sort.
  if (is_float(e.dtype) && e.row >= 15 && e.index % e.row >= e.row - 7) {
    const std::array sorts{not_a_number, infinity,       -infinity,      -0.,
                           subnormal,    format.largest, -format.largest};
    return sorts[((e.index % e.row) + (e.index / e.row) + (e.key % 7)) % sorts.size()];
  }
  if (more(e) % 2 == 0) return normal_value(e);
  if (!is_float(e.dtype)) {
    return std::array{format.lowest, format.largest, 0., 1., whole_range_value(e)}[more(e, 1) % 5];
  }
  const std::array values{not_a_number,  infinity,       0.,        1.,
                          format.ulp(0), format.largest, subnormal, format.least_normal};
  return with_sign(e, values[more(e, 1) % values.size()]);
}

/// Rows take turns: clean, a NaN somewhere, clean, an infinity, a NaN first, a NaN last.
double rare_special_value(const Element& e) {
  const auto row = static_cast<std::uint64_t>(e.index / e.row);
  const std::int64_t column = e.index % e.row;
  const auto somewhere = static_cast<std::int64_t>(random_bits(~e.key, row) % e.row);
  const std::array<std::int64_t, 6> places{-1, somewhere, -1, somewhere, 0, e.row - 1};
  const std::uint64_t turn = (row + e.key) % places.size();
  if (column != places[turn]) return normal_value(e);
  return turn == 3 ? with_sign(e, infinity) : not_a_number;
}

Fill::Recipe always(double value) {
  return [value](const Element&) { return value; };
}

Fill::Recipe evenly(double low, double high) {
  return [=](const Element& e) { return between(e.bits, low, high); };
}

Fill::Recipe steps(std::int64_t low, std::int64_t high, double step) {
  return [=](const Element& e) {
    return step * static_cast<double>(low + static_cast<std::int64_t>(e.bits % (high - low + 1)));
  };
}

}  // namespace

Fill::Fill(std::string name, Recipe recipe, bool special)
    : name_(std::move(name)), recipe_(std::move(recipe)), special_(special) {}

const Fill Fill::zeros{"zeros", always(0), true};
const Fill Fill::ones{"ones", always(1)};
const Fill Fill::minus_ones{"minus_ones", always(-1)};
const Fill Fill::positive{"positive", evenly(0.0625, 4)};
const Fill Fill::negative{"negative", evenly(-0.0625, -4)};
const Fill Fill::normal{"normal", normal_value};
const Fill Fill::small_integers{"small_integers", steps(-3, 3, 1)};
const Fill Fill::halves{"halves", steps(-16, 16, 0.5)};
const Fill Fill::tiny{"tiny", tiny_value};
const Fill Fill::wide{"wide", [](const Element& e) { return any_exponent(e, -10, 10); }};
const Fill Fill::whole_range{"whole_range", whole_range_value};
const Fill Fill::near_one{"near_one", [](const Element& e) {
                            const int precision = std::max(format_of(e.dtype).precision, 4);
                            return 1 + any_exponent(e, -precision, -3);
                          }};
const Fill Fill::large_mean{"large_mean", [](const Element& e) { return 300 + unit_normal(e); }};
const Fill Fill::masked{"masked", masked_value, true};
const Fill Fill::special{"special", special_value, true};
const Fill Fill::rare_special{"rare_special", rare_special_value, true};

Fill Fill::uniform(double low, double high) {
  return {fmt::format("uniform_{:g}_{:g}", low, high), evenly(low, high)};
}

Fill Fill::gaussian(double mean, double spread) {
  return {fmt::format("normal_{:g}_{:g}", mean, spread),
          [=](const Element& e) { return mean + (spread * unit_normal(e)); }};
}

Fill Fill::clipped(double least, double most) {
  if (!(least <= most)) throw Error("a clipped fill needs least <= most");
  return {fmt::format("clipped_{:.3g}_{:.3g}", least, most), [=](const Element& e) {
            return with_sign(e, std::clamp(std::abs(unit_normal(e)), least, most));
          }};
}

Fill Fill::sparse(double fraction) {
  return {fmt::format("sparse_{:g}", fraction), [=](const Element& e) {
            return unit_interval(more(e)) < fraction ? normal_value(e) : 0;
          }};
}

Fill Fill::binary(double fraction) {
  return {fmt::format("binary_{:g}", fraction),
          [=](const Element& e) { return unit_interval(e.bits) < fraction ? 1. : 0.; }};
}

Fill Fill::integers(std::int64_t low, std::int64_t high) {
  if (low > high) throw Error("a fill of integers needs low <= high");
  return {fmt::format("integers_{}_{}", low, high), steps(low, high, 1)};
}

Tensor Fill::generate(DType dtype, const Shape& shape, std::uint64_t key,
                      std::int64_t first) const {
  const std::size_t count = element_count(shape);
  const auto* plain = recipe_.target<decltype(&normal_value)>();
  const bool is_normal = plain != nullptr && *plain == normal_value && is_float(dtype);
  std::vector<std::byte> bytes(count * size_of(dtype));
  std::array<double, 512> chunk;
  Element element{0, key, first, shape.empty() ? 1 : shape.back(), dtype};
  for (std::size_t done = 0; done < count; done += chunk.size()) {
    const std::span values = std::span(chunk).first(std::min(chunk.size(), count - done));
    if (is_normal) {
      fill_normal(key, first + done, values);
    } else {
      for (double& value : values) {
        element.bits = random_bits(key, element.index);
        value = recipe_(element);
        ++element.index;
      }
    }
    encode_all(dtype, values, &bytes[done * size_of(dtype)]);
  }
  return {dtype, Layout::dense(shape), std::move(bytes)};
}

}  // namespace opdiff
