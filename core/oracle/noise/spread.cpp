// From the members to the limits of the tests.

#include "oracle/noise/draws.hpp"
#include "oracle/noise/ensemble.hpp"
#include "oracle/noise/sources.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

/// The limits of the whole tests lie this much beyond what the members show, for a kernel that
/// rounds once more than the definition does.
constexpr double margin = 1.25;

/// The chance that Student's t, for the ensemble's size, is beyond `t` either way. For an even
/// number of degrees of freedom it is the rest of a binomial series.
double tail_beyond(double t) {
  constexpr auto freedom = static_cast<double>(ensemble_size);
  const double x = freedom / (freedom + (t * t));
  double term = std::sqrt(1 - x);
  double tail = 0;
  for (std::size_t j = 0; j < 8 * ensemble_size; ++j) {
    if (2 * j >= ensemble_size) tail += term;
    term *= x * ((2 * static_cast<double>(j)) + 1) / ((2 * static_cast<double>(j)) + 2);
  }
  return tail;
}

/// How many independent errors the members' are worth, from their products with each other.
double freedom_of(const std::vector<std::vector<float>>& z, double count) {
  constexpr auto members = static_cast<double>(ensemble_size);
  double pairs = 0;
  double squares = 0;
  double total = 0;
  for (std::size_t m = 0; m < z.size(); ++m) {
    for (std::size_t other = 0; other <= m; ++other) {
      std::array<double, 4> sums{};
      for (std::size_t i = 0; i < z[m].size(); ++i)
        sums[i % 4] += static_cast<double>(z[m][i]) * z[other][i];
      const double product = (sums[0] + sums[1] + sums[2] + sums[3]) / count;
      (other == m ? squares : pairs) += product * product;
      if (other == m) total += product;
    }
  }
  const double variance = (squares - (total * total / members)) / (members - 1);
  return 1 / std::max({2 * pairs / (members * (members - 1)), variance / 2, 1 / count});
}

}  // namespace

double sigmas_for(double count) {
  double low = 4;
  double high = 256;
  for (int step = 0; step < 24; ++step) {
    const double middle = (low + high) / 2;
    (tail_beyond(middle) * std::max(count, 1.0) > false_alarm_rate ? low : high) = middle;
  }
  return high;
}

Spread::Spread(Ranges right, const std::vector<Elements>& members, bool rounds_to_nearest)
    : values(std::move(right)),
      sigma(values.elements.size()),
      radius(sigma.size()),
      weight(sigma.size()) {
  const Format& format = format_of(values.dtype);
  const bool is_whole = !is_float(values.dtype);
  const double flushed = format_of(compute_type(values.dtype)).least_normal;
  const double sigmas = sigmas_for(static_cast<double>(sigma.size()));
  double count = 0;
  double signal = 0;
  for (std::size_t i = 0; i < sigma.size(); ++i) {
    const double v = value(i);
    double largest = 0;
    for (const Elements& member : members)
      largest = std::max(largest, std::abs(numbers_of(member)[i] - v));
    const double unit = largest > 0 ? 1 / std::max(largest, 0x1p-1000) : 1;
    double squares = 0;
    for (const Elements& member : members) {
      const double off = (numbers_of(member)[i] - v) * unit;
      squares += off * off;
    }
    sigma[i] = std::sqrt(squares / static_cast<double>(members.size())) / unit;
    const double reach = (sigmas * sigma[i]) + flushed;
    const double last =
        is_whole ? 0 : format.ulp(std::abs(v) + reach) * (rounds_to_nearest ? 0.5 : 1);
    radius[i] = reach + last;
    const double furthest = std::abs(v) + (is_whole ? 0 : radius[i]);
    if (std::isnan(radius[i]) || !(furthest <= format.largest)) radius[i] = infinity;
    if (is_whole || !knows(i) || v == 0) continue;
    const double rounding = format.ulp(v) * (rounds_to_nearest ? 0.5 : 1) / std::sqrt(3.0);
    const double most = std::max({sigma[i], rounding, flushed});
    weight[i] = 1 / (most * std::sqrt(((sigma[i] / most) * (sigma[i] / most)) +
                                      ((rounding / most) * (rounding / most)) +
                                      ((flushed / most) * (flushed / most))));
    signal += (v * weight[i]) * (v * weight[i]);
    ++count;
  }
  if (count == 0) return;

  // Errors are correlated, so both limits come from the members, once those are stored too.
  std::vector<std::vector<float>> z;
  double scales = 0;
  for (std::size_t m = 0; m < members.size(); ++m) {
    Elements stored = members[m];
    if (format.precision < 24) {
      stored = Elements::numbers(sigma.size());
      round_at_random({numbers_of(values), numbers_of(members[m]), numbers_of(stored), sigma.size(),
                       random_bits(m, 0), m & ~std::size_t{1}},
                      {format, false, rounds_to_nearest});
    }
    std::vector<float>& own = z.emplace_back();
    for (std::size_t i = 0; i < sigma.size(); ++i) {
      if (weight[i] > 0)
        own.push_back(static_cast<float>((numbers_of(stored)[i] - value(i)) * weight[i]));
    }
    const double scale = error_of_scale({numbers_of(stored), sigma.size()}).measure;
    scales += scale * scale;
  }
  const double once = sigmas_for(1);
  rms_limit = margin * std::sqrt(1 + (once * once / std::sqrt(freedom_of(z, count))));
  const double chance =
      std::max(std::sqrt(scales / static_cast<double>(members.size())), 1 / std::sqrt(signal));
  scale_limit = (margin * once * chance) + (0.1 * std::sqrt(count / signal));
}

Spread::Limit Spread::size_of_errors(std::span<const double> got) const {
  double squares = 0;
  double count = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (weight[i] == 0) continue;
    const double z = (got[i] - value(i)) * weight[i];
    squares += z * z;
    ++count;
  }
  return {std::sqrt(squares / std::max(count, 1.0)), rms_limit};
}

Spread::Limit Spread::error_of_scale(std::span<const double> got) const {
  double along = 0;
  double signal = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (weight[i] == 0) continue;
    const double v = value(i) * weight[i];
    along += (got[i] - value(i)) * weight[i] * v;
    signal += v * v;
  }
  return {signal > 0 ? std::abs(along / signal) : 0, scale_limit};
}

}  // namespace opdiff
