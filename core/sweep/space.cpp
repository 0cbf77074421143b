#include "sweep/space.hpp"

#include <cstring>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/ops.hpp"
#include "sweep/measure.hpp"
#include "tensor/random.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::string_view grad = "_grad";

std::uint64_t ones(int bits) { return bits == 64 ? ~std::uint64_t{0} : (1ULL << bits) - 1; }
int bits_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

bool is_bit_op(std::string_view op) {
  return op.starts_with("bitwise_") || op.starts_with("shift_");
}

/// How many operands a sweep of this op varies, or 0 if it cannot be swept.
std::size_t swept_operands(const Op& op) {
  const auto repeats = [](const std::string& name) { return name.ends_with("..."); };
  if (op.kind != Op::Kind::elementwise || op.operands.size() > 2 || is_bit_op(op.name) ||
      std::ranges::any_of(op.operands, repeats)) {
    return 0;
  }
  return op.operands.back() == "dy" ? op.operands.size() - 1 : op.operands.size();
}

/// For each sign and exponent, these many significands: the edges first, and then random ones.
std::vector<std::uint64_t> sample_of(DType dtype, std::size_t each) {
  const int fraction = format_of(dtype).precision - 1;
  const std::uint64_t top = ones(fraction);
  const std::array edges{std::uint64_t{0}, top, std::uint64_t{1}, (top / 2) + 1};
  std::vector<std::uint64_t> patterns;
  for (std::uint64_t binade = 0; binade <= ones(bits_of(dtype) - fraction); ++binade) {
    const std::size_t fixed = std::min(edges.size(), each / 2);
    // One from each of these stretches, which hold no edge, so that no pattern comes twice.
    const std::uint64_t stretch = (top + 1) / (each - fixed);
    for (std::size_t i = 0; i < each; ++i) {
      const std::uint64_t random =
          ((i - fixed) * stretch) + 2 + (random_bits(binade, i) % (stretch - 3));
      patterns.push_back((binade << fraction) | (i < fixed ? edges[i] : random));
    }
    std::sort(patterns.end() - static_cast<std::ptrdiff_t>(each), patterns.end());
  }
  return patterns;
}

}  // namespace

std::vector<std::string> unary_sweeps() {
  std::vector<std::string> names;
  for (const auto& [name, op] : all_ops()) {
    if (swept_operands(op) != 1 || name == "cast") continue;
    names.push_back(name);
    const std::string backward = name + std::string(grad);
    if (op.operands.size() == 1 && (op.gradient || op.define) && !all_ops().contains(backward))
      names.push_back(backward);
  }
  return names;
}

Space::Space(std::string name, DType dtype, const std::string& range)
    : name_(std::move(name)), dtype_(dtype), width_(bits_of(dtype)), is_whole_(range.empty()) {
  std::vector<std::string> names = unary_sweeps();
  if (std::ranges::count(names, name_) == 0) {
    if (!all_ops().contains(name_)) {
      for (const auto& entry : all_ops()) names.push_back(entry.first);
      throw unknown_name("op", name_, names);
    }
    operands_ = swept_operands(find_op(name_));
    require(operands_ > 0, "{} cannot be swept: it is not elementwise in one or two floats", name_);
  }
  require(is_float(dtype), "a sweep takes a float dtype, not {}", to_string(dtype));
  require(is_signed(dtype) && !is_packed(dtype), "{} is only for storage, and has no sweeps",
          to_string(dtype));
  graph(1);
  const int total = width_ * static_cast<int>(operands_);
  if (!range.empty()) {
    require(total <= 64, "a pair of f64 has no bit pattern that --range could name");
    numbers_ = parse_patterns(range);
    require(numbers_.last <= ones(total),
            "the range {} goes past {:#x}, the last bit pattern of {}{}", range, ones(total),
            operands_ == 2 ? "a pair of " : "", to_string(dtype));
    require(numbers_.last - numbers_.first <= ones(32), "the range {} has more than 2^32 inputs",
            range);
    return;
  }
  if (total > 32) {
    sample_ = sample_of(dtype, operands_ == 1 ? 4096 : dtype == DType::f32 ? 16 : 4);
    width_ = std::countr_zero(sample_.size());
  }
  numbers_ = {0, ones(width_ * static_cast<int>(operands_))};
}

TrialId Space::id() const {
  const std::string inputs = is_sample() ? "sample"
                             : is_whole_
                                 ? "all"
                                 : fmt::format("{:#x}-{:#x}", numbers_.first, numbers_.last);
  return {name_, dtype_, std::to_string(count()), inputs, "sweep"};
}

Graph Space::graph(std::int64_t size) const {
  const bool is_op = all_ops().contains(name_);
  const Op& op = find_op(is_op ? name_ : name_.substr(0, name_.size() - grad.size()));
  // No op computes in fp8: a kernel widens its operands, and rounds its result.
  const bool widened = is_tiny(dtype_);
  Values inputs;
  Values operands;
  for (std::size_t i = 0; i < (is_op ? op.operands.size() : 2); ++i) {
    inputs.push_back(input(i < op.operands.size() ? op.operand_name(i) : "dy", dtype_, {size}));
    operands.push_back(widened ? cast(inputs[i], DType::f32) : inputs[i]);
  }
  Value y;
  if (is_op) {
    y = call(op.name, operands);
  } else {
    const Value x = input("x", operands[0].dtype(), {size});
    const Graph both = with_gradients(Graph({x}, {call(op.name, {x})}), {0});
    y = replay(both, operands)[both.outputs().back()];
  }
  return {inputs, {widened && is_float(y.dtype()) ? cast(y, dtype_) : y}};
}

bool Space::is_monotone() const {
  return dtype_ == DType::f32 && all_ops().contains(name_) && find_op(name_).is_monotone;
}

std::uint64_t Space::bits(std::uint64_t number, std::size_t operand) const {
  const std::uint64_t own = (operand + 1 < operands_ ? number >> width_ : number) & ones(width_);
  return is_sample() ? sample_[own] : own;
}

double Space::value(std::uint64_t number, std::size_t operand) const {
  const std::uint64_t own = bits(number, operand);
  return decode(dtype_, reinterpret_cast<const std::byte*>(&own));
}

std::uint64_t Space::pattern(std::uint64_t number) const {
  if (operands_ == 1) return bits(number, 0);
  return dtype_ == DType::f64 ? number : (bits(number, 0) << bits_of(dtype_)) | bits(number, 1);
}

std::string Space::text(std::uint64_t number) const {
  const auto of = [&](std::size_t operand) {
    const double x = value(number, operand);
    return dtype_ == DType::f64 ? fmt::format("{}", x) : fmt::format("{:.9g}", x);
  };
  return operands_ == 1 ? of(0) : fmt::format("({}, {})", of(0), of(1));
}

void Space::write(std::uint64_t first, std::size_t operand, std::span<std::byte> to) const {
  const auto as = [&]<class T>(T) {
    for (std::size_t i = 0; i < to.size() / sizeof(T); ++i) {
      const auto own = static_cast<T>(bits(first + i, operand));
      std::memcpy(&to[i * sizeof own], &own, sizeof own);
    }
  };
  const std::int64_t size = size_of(dtype_);
  if (size == 4 && operands_ == 1) return count_up(static_cast<std::uint32_t>(first), to);
  if (size == 8) as(std::uint64_t{});
  if (size == 4) as(std::uint32_t{});
  if (size == 2) as(std::uint16_t{});
  if (size == 1) as(std::uint8_t{});
}

Patterns Space::binade(std::uint64_t number) const {
  const int above = bits_of(dtype_) - format_of(dtype_).precision + 1;
  const std::uint64_t within = ones((width_ * static_cast<int>(operands_)) - above);
  return {number & ~within, number | within};
}

}  // namespace opdiff
