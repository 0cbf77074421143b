#include "judge/statistics.hpp"

#include <utility>

namespace opdiff {
namespace {

/// A bin is the top of a double: its exponent and three bits.
constexpr int bin_shift = 49;
constexpr std::size_t chunk = 2048;

}  // namespace

void Distribution::add(std::span<const double> values) {
  thread_local std::vector<std::int64_t> counts(std::size_t{1} << (63 - bin_shift));
  std::vector<std::uint16_t> used;
  for (const double value : values) {
    min = std::min(min, value);
    max = std::max(max, value);
    const auto bin = static_cast<std::uint16_t>(std::bit_cast<std::uint64_t>(value) >> bin_shift);
    if (counts[bin]++ == 0) used.push_back(bin);
  }
  for (const std::uint16_t bin : used) bins[bin] += std::exchange(counts[bin], 0);
}

void Distribution::merge(const Distribution& other) {
  if (other.is_empty()) return;
  if (is_empty()) return void(*this = other);
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  median.reset();
  if (bins.empty() || other.bins.empty()) return bins.clear();
  for (const auto& [bin, count] : other.bins) bins[bin] += count;
}

void Distribution::summarise(bool keep_bins) {
  std::int64_t left = 0;
  for (const auto& entry : bins) left += entry.second;
  for (const auto& [bin, count] : bins) {
    left -= 2 * count;
    if (left > 0) continue;
    const auto middle = std::bit_cast<double>(((2ULL * bin) + 1) << (bin_shift - 1));
    median = bin == 0 ? min : std::isnan(middle) ? max : std::min(std::max(middle, min), max);
    break;
  }
  if (!keep_bins) bins.clear();
}

void Statistics::add_errors(const Format& format, const Planes& want, std::span<const double> got) {
  std::array<std::array<double, chunk>, measures.size()> found;
  for (std::size_t first = 0; first < got.size(); first += chunk) {
    std::size_t n = 0;
    for (std::size_t i = first; i < std::min(first + chunk, got.size()); ++i) {
      const double right = want.value[i];
      const double error = std::abs(got[i] - right);
      if (error > 0 && error < infinity) {
        found[0][n] = error;
        found[1][n] = error / std::abs(right);
        found[2][n] = error / (std::abs(got[i]) + std::abs(right));
        found[3][n++] = error / format.ulp(right);
      } else if (error == 0 || !want.get(i).accepts(got[i])) {
        for (auto& column : found) column[n] = error == 0 ? 0 : infinity;
        ++n;
      }
    }
    for (std::size_t m = 0; m < found.size(); ++m) errors[m].add(std::span(found[m]).first(n));
  }
}

void Statistics::merge(const Statistics& other) {
  count += other.count;
  rejected += other.rejected;
  for (std::size_t m = 0; m < errors.size(); ++m) errors[m].merge(other.errors[m]);
  if (other.worst.ratio > worst.ratio) worst = other.worst;
}

void Distance::merge(const Distance& other) {
  absolute = std::max(absolute, other.absolute);
  ulp = std::max(ulp, other.ulp);
  special += other.special;
}

Distance distance_between(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  Distance distance;
  std::vector<double> left(chunk);
  std::vector<double> right(chunk);
  for (std::size_t t = 0; t < a.size(); ++t) {
    const Format& format = format_of(a[t].dtype());
    const std::size_t count = element_count(a[t].shape());
    for (std::size_t first = 0; first < count; first += chunk) {
      const std::size_t n = std::min(chunk, count - first);
      decode_all(a[t].dtype(), &a[t].storage()[first * format.bytes], std::span(left).first(n));
      decode_all(b[t].dtype(), &b[t].storage()[first * format.bytes], std::span(right).first(n));
      for (std::size_t i = 0; i < n; ++i) {
        if (left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]))) continue;
        const double gap = std::abs(left[i] - right[i]);
        const double ulp = format.ulp(std::max(std::abs(left[i]), std::abs(right[i])));
        distance.merge(std::isfinite(gap) ? Distance{gap, gap / ulp} : Distance{.special = 1});
      }
    }
  }
  return distance;
}

}  // namespace opdiff
