#include "judge/pattern.hpp"

#include <fmt/ranges.h>

namespace opdiff {
namespace {

/// Fewer errors than this have no direction to speak of.
constexpr double fewest_for_a_trend = 8;

std::string stretch_text(std::int64_t first, std::int64_t last, std::int64_t size,
                         std::int64_t from_back, std::int64_t rank) {
  const char* noun = rank == 1        ? "element"
                     : from_back == 1 ? "column"
                     : from_back == 2 ? "row"
                                      : "place";
  const std::string of = from_back > 2 ? fmt::format(" of axis {}", rank - from_back) : "";
  const std::int64_t span = last - first + 1;
  if (last + 1 == size && span == 1) return fmt::format("the last {}{}", noun, of);
  if (span == 1) return fmt::format("{} {}{}", noun, first, of);
  if (last + 1 == size && 2 * span < size && span < 32)
    return fmt::format("the last {} {}s{}", span, noun, of);
  return fmt::format("{}s {} to {}{}", noun, first, last, of);
}

}  // namespace

void Pattern::merge(const Pattern& other) {
  if (count == 0) {
    *this = other;
    return;
  }
  for (std::size_t axis = 0; axis < other.first.size(); ++axis) {
    first[axis] = std::min(first[axis], other.first[axis]);
    last[axis] = std::max(last[axis], other.last[axis]);
  }
  count += other.count;
  toward_zero += other.toward_zero;
  away_from_zero += other.away_from_zero;
  errors_squared += other.errors_squared;
  errors_by_values += other.errors_by_values;
  values_squared += other.values_squared;
}

double Pattern::explained_by_scale() const {
  const double share = (errors_by_values / values_squared) * (errors_by_values / errors_squared);
  return count >= fewest_for_a_trend && std::isfinite(share) ? share : 0;
}

bool Pattern::is_biased() const {
  const double leaning = toward_zero + away_from_zero;
  return std::abs(toward_zero - away_from_zero) > std::max(0.3 * leaning, 4 * std::sqrt(leaning));
}

std::string Pattern::region(const Shape& shape) const {
  std::vector<std::string> parts;
  const std::int64_t rank = std::ssize(first);
  for (std::int64_t axis = 0; axis < rank && count > 1; ++axis) {
    const double share =
        static_cast<double>(last[axis] - first[axis] + 1) / static_cast<double>(shape[axis]);
    // Errors that come by chance also come in lines, so only a clear gap counts.
    if (share <= 0.9 && std::pow(share, count - 1) < 1e-3)
      parts.push_back(stretch_text(first[axis], last[axis], shape[axis], rank - axis, rank));
  }
  return fmt::format("{}", fmt::join(parts, ", and only "));
}

std::string Pattern::text(const Shape& shape) const {
  std::string lines;
  if (const std::string where = region(shape); !where.empty())
    lines += fmt::format("\nThe errors touch only {}.", where);
  if (explained_by_scale() > 0.8) {
    const double excess = errors_by_values / values_squared;
    const int digits =
        std::clamp(2 - static_cast<int>(std::floor(std::log10(std::abs(excess)))), 3, 17);
    lines += 1 + excess == 0 ? "\nThe wrong elements are all zero."
                             : fmt::format("\nWhere it is wrong, got is {:.{}g} times want.",
                                           1 + excess, digits);
  } else if (is_biased()) {
    lines += fmt::format("\nThe errors are biased {} zero.",
                         toward_zero > away_from_zero ? "toward" : "away from");
  }
  return lines;
}

Pattern pattern_of(const Ranges& want, std::span<const double> got, const Shape& origin) {
  const std::size_t rank = want.shape.size();
  Pattern rejected{Shape(rank, INT64_MAX), Shape(rank, -1)};
  Pattern all{Shape(rank), want.shape};
  for (std::int64_t& last : all.last) --last;
  const auto add = [](Pattern& pattern, double value, double error) {
    ++pattern.count;
    pattern.toward_zero += error * value < 0 ? 1 : 0;
    pattern.away_from_zero += error * value > 0 ? 1 : 0;
    pattern.errors_squared += error * error;
    pattern.errors_by_values += error * value;
    pattern.values_squared += value * value;
  };
  const auto include = [&](std::int64_t i) {
    for (std::int64_t axis = std::ssize(want.shape); axis-- > 0; i /= want.shape[axis]) {
      rejected.first[axis] = std::min(rejected.first[axis], i % want.shape[axis]);
      rejected.last[axis] = std::max(rejected.last[axis], i % want.shape[axis]);
    }
  };
  const std::int64_t length = rank == 0 ? 1 : want.shape.back();
  for (std::int64_t row = 0; row < std::ssize(got); row += length) {
    std::int64_t last = -1;
    for (std::int64_t i = row; i < row + length; ++i) {
      const Range range = want.elements[i];
      if (range.accepts(got[i])) continue;
      add(rejected, range.value, got[i] - range.value);
      if (last < 0) include(i);
      last = i;
    }
    if (last >= 0) include(last);
  }
  for (std::size_t i = 0; i < got.size() && rejected.count == 0; ++i) {
    const double value = want.elements.planes().value[i];
    if (std::isfinite(got[i] - value)) add(all, value, got[i] - value);
  }
  Pattern pattern = rejected.count > 0 ? rejected : all;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    pattern.first[axis] += origin[axis];
    pattern.last[axis] += origin[axis];
  }
  return pattern;
}

}  // namespace opdiff
