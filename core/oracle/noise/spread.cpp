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
double freedom_of(const Moments& moments) {
  constexpr auto members = static_cast<double>(ensemble_size);
  double pairs = 0;
  double squares = 0;
  double total = 0;
  for (std::size_t m = 0, next = 0; m < ensemble_size; ++m) {
    for (std::size_t other = 0; other <= m; ++other) {
      const double product = moments.products[next++] / moments.count;
      (other == m ? squares : pairs) += product * product;
      if (other == m) total += product;
    }
  }
  const double variance = (squares - (total * total / members)) / (members - 1);
  return 1 / std::max({2 * pairs / (members * (members - 1)), variance / 2, 1 / moments.count});
}

/// Errors are correlated, so the limits come from the members, once those are stored too.
void add_members(const std::vector<Elements>& members, const Grid& grid, std::size_t salt,
                 Spread& spread) {
  constexpr std::size_t chunk = 512;
  std::array<std::array<float, chunk>, ensemble_size> z;
  std::array<double, chunk + widest_vector> room;
  for (std::size_t first = 0; first < spread.weight.size(); first += chunk) {
    const std::size_t count = std::min(chunk, spread.weight.size() - first);
    const std::size_t padded = (count + 31) / 32 * 32;
    const double* right = numbers_of(spread.values) + first;
    for (std::size_t m = 0, next = 0; m < members.size(); ++m) {
      const double* stored = numbers_of(members[m]) + first;
      if (grid.format.precision < 24) {
        round_at_random({right, stored, room.data(), count, random_bits(m, 0), m & ~std::size_t{1},
                         salt + first},
                        grid);
        stored = room.data();
      }
      spread.moments.members_along[m] +=
          weigh_errors(right, stored, &spread.weight[first], count, z[m].data());
      std::fill(z[m].begin() + count, z[m].begin() + padded, 0.0F);
      for (std::size_t other = 0; other <= m; ++other)
        spread.moments.products[next++] += dot_product(z[m].data(), z[other].data(), padded);
    }
  }
}

}  // namespace

double sigmas_for(double count) {
  thread_local std::map<double, double> found;
  if (found.size() > 1000) found.clear();
  double& high = found[count];
  if (high > 0) return high;
  double low = 4;
  high = 256;
  for (int step = 0; step < 24; ++step) {
    const double middle = (low + high) / 2;
    (tail_beyond(middle) * std::max(count, 1.0) > false_alarm_rate ? low : high) = middle;
  }
  return high;
}

Spread::Spread(Ranges right, const std::vector<Elements>& members, bool rounds_to_nearest,
               double blocks)
    : values(std::move(right)),
      sigma(values.elements.size()),
      radius(sigma.size()),
      weight(sigma.size()) {
  const Format& format = format_of(values.dtype);
  const bool is_whole = !is_float(values.dtype);
  const double flushed = format_of(compute_type(values.dtype)).least_normal;
  const double sigmas = sigmas_for(static_cast<double>(sigma.size()) * blocks);
  std::vector<const double*> numbers;
  for (const Elements& member : members) numbers.push_back(numbers_of(member));
  moments.lacks_members = members.size() < ensemble_size;
  const double share_of_members = std::sqrt(static_cast<double>(members.size()) / ensemble_size);
  measure_spread(numbers_of(values), numbers, sigma.size(), sigma.data());
  for (std::size_t i = 0; i < sigma.size(); ++i) {
    const double v = value(i);
    sigma[i] *= share_of_members;
    const double reach = (sigmas * sigma[i]) + flushed;
    const double last =
        is_whole ? 0 : format.ulp(std::abs(v) + reach) * (rounds_to_nearest ? 0.5 : 1);
    radius[i] = reach + last;
    const double furthest = std::abs(v) + (is_whole ? 0 : radius[i]);
    if (std::isnan(radius[i]) || !(furthest <= format.largest)) radius[i] = infinity;
    if (is_whole || !knows(i) || v == 0) continue;
    const double rounding = format.ulp(v) * (rounds_to_nearest ? 0.5 : 1) / std::sqrt(3.0);
    const double most = std::max({sigma[i], rounding, flushed});
    const auto share = [unit = 1 / most](double x) { return (x * unit) * (x * unit); };
    weight[i] = 1 / (most * std::sqrt(share(sigma[i]) + share(rounding) +
                                      (flushed > 0x1p-60 * most ? share(flushed) : 0)));
    moments.signal += (v * weight[i]) * (v * weight[i]);
    ++moments.count;
  }
  if (moments.count > 0)
    add_members(members, {format, false, rounds_to_nearest}, salt_of(values.elements, blocks),
                *this);
}

Moments Spread::moments_with(std::span<const double> got) const {
  Moments with = moments;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (weight[i] == 0) continue;
    const double z = (got[i] - value(i)) * weight[i];
    with.squares += z * z;
    with.along += z * (value(i) * weight[i]);
  }
  return with;
}

void Moments::add(const Moments& other) {
  lacks_members = lacks_members || other.lacks_members;
  count += other.count;
  signal += other.signal;
  squares += other.squares;
  along += other.along;
  std::ranges::transform(members_along, other.members_along, members_along.begin(), std::plus());
  std::ranges::transform(products, other.products, products.begin(), std::plus());
}

Moments::Limit Moments::size_of_errors(double tests) const {
  if (count == 0) return {};
  const double sigmas = lacks_members ? 0 : sigmas_for(tests);
  return {std::sqrt(squares / count),
          margin * std::sqrt(1 + (sigmas * sigmas / std::sqrt(freedom_of(*this))))};
}

Moments::Limit Moments::error_of_scale(double tests) const {
  if (!(signal > 0)) return {};
  double scales = 0;
  for (const double member : members_along) scales += (member / signal) * (member / signal);
  const double chance = std::max(std::sqrt(scales / ensemble_size), 1 / std::sqrt(signal));
  return {std::abs(along / signal),
          (margin * sigmas_for(tests) * chance) + (0.1 * std::sqrt(count / signal))};
}

}  // namespace opdiff
