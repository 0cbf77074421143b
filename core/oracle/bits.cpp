// Operations on the bits of integers. A result is exact where its operands are, and else anything.

#include "oracle/rules.hpp"

namespace opdiff {
namespace {

/// Nothing where it is not defined.
using BitFunction = std::optional<std::int64_t> (*)(std::int64_t a, std::int64_t b, const Format&);

Rule on_bits(BitFunction function) {
  return [function](const Evaluation& e) {
    const Format& format = format_of(e.result.dtype);
    const Elements a = e.operands[0]->broadcast_to(e.result.shape);
    const Elements b = e.operands[1]->broadcast_to(e.result.shape);
    const auto is_held = [&](double x) { return x >= format.lowest && x <= format.largest; };
    std::vector<Range> results;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const std::optional<std::int64_t> bits =
          is_held(a[i].value) && is_held(b[i].value)
              ? function(static_cast<std::int64_t>(a[i].value),
                         static_cast<std::int64_t>(b[i].value), format)
              : std::nullopt;
      const double y = bits ? static_cast<double>(*bits) : not_a_number;
      const bool is_exact = is_held(y) && a[i].is_point() && b[i].is_point();
      results.push_back(is_exact ? Range{y, y, y, false, true} : Range::anything(y));
    }
    e.result.elements = results;
  };
}

template <class Operator>
std::optional<std::int64_t> bit_by_bit(std::int64_t a, std::int64_t b, const Format&) {
  return Operator{}(a, b);
}

/// The bits that leave the dtype are lost.
std::optional<std::int64_t> shifted_left(std::int64_t x, std::int64_t count, const Format& format) {
  if (count < 0 || count >= format.bits) return std::nullopt;
  const int spare = 64 - format.bits;
  const std::uint64_t top = static_cast<std::uint64_t>(x) << count << spare;
  return format.lowest < 0 ? static_cast<std::int64_t>(top) >> spare
                           : static_cast<std::int64_t>(top >> spare);
}

std::optional<std::int64_t> shifted_right(std::int64_t x, std::int64_t count,
                                          const Format& format) {
  return count < 0 || count >= format.bits ? std::nullopt : std::optional(x >> count);
}

}  // namespace

Rules bit_rules() {
  return {{"bitwise_and", on_bits(bit_by_bit<std::bit_and<>>)},
          {"bitwise_or", on_bits(bit_by_bit<std::bit_or<>>)},
          {"bitwise_xor", on_bits(bit_by_bit<std::bit_xor<>>)},
          {"shift_left", on_bits(shifted_left)},
          {"shift_right", on_bits(shifted_right)}};
}

}  // namespace opdiff
