#include "judge/noise_test.hpp"

#include <fmt/format.h>

#include "judge/comparison.hpp"
#include "oracle/rules.hpp"

namespace opdiff {
namespace {

/// An element is blind where this many sigmas exceed its size.
constexpr double sigmas_of_blindness = 4;
constexpr double sigmas_of_a_quiet_element = 64;

bool is_swamped(const Spread& spread, std::size_t i, const Sizes& sizes) {
  return spread.knows(i) && sigmas_of_blindness * spread.sigma[i] > sizes.of(i);
}

/// An index passes unless a rival is surely larger. `ranked` is the spread of what is ranked.
void narrow_indices(const Spread& ranked, const Node& node, std::span<const double> got,
                    std::vector<Range>& want, std::vector<bool>& blind) {
  const double sign = node.name() == "argmax" ? 1 : -1;
  const std::int64_t length = ranked.values.shape[node.attributes.integer("axis")];
  const Layout rows = rows_of_reduction(ranked.values.shape, node);
  for (std::size_t row = 0; row < want.size(); ++row) {
    std::vector<double> highs;
    double surely = -infinity;
    bool is_known = true;
    for_each_position(rows, row * length, length, [&](std::int64_t i) {
      // Each of two rivals has its own error, and the two add as squares.
      const double reach = std::isinf(ranked.value(i)) ? 0 : ranked.radius[i] * std::sqrt(0.5);
      is_known = is_known && reach < infinity;
      highs.push_back((sign * ranked.value(i)) + reach);
      surely = std::max(surely, (sign * ranked.value(i)) - reach);
    });
    const auto may_win = [&](double high) { return high >= surely; };
    blind[row] =
        !is_known || std::ranges::count_if(highs, may_win) > std::max<std::int64_t>(length / 2, 2);
    if (is_known && !(got[row] >= 0 && got[row] < static_cast<double>(length) &&
                      may_win(highs[static_cast<std::size_t>(got[row])])))
      want[row].low = want[row].high = want[row].value;
  }
}

}  // namespace

NoiseTest::NoiseTest(const Evidence& evidence, const std::vector<Ranges>& want,
                     Expectations& expected, const Contract& contract, Noise noise, Swamped rule)
    : evidence_(evidence),
      basis_(noise_basis(contract)),
      noise_(noise),
      blocks_(expected.blocks()),
      spreads_(expected.spreads(contract, noise)) {
  const std::vector<Spread>& spreads = *spreads_;
  std::shared_ptr<const std::vector<Spread>> pinned;
  for (std::size_t o = 0; o < want.size(); ++o) {
    const std::size_t count = want[o].elements.size();
    Output& output =
        outputs_.emplace_back(want[o], evidence.outputs[o].values(), std::vector(count, true));
    if (const Node* ranking = ranked_by(evidence.graph, o)) {
      std::vector<Range> ranges = want[o].elements.unpacked();
      narrow_indices(spreads[o], *ranking, output.got, ranges, output.blind);
      output.want.elements = ranges;
      continue;
    }

    const Spread& spread = spreads[o];
    const Sizes sizes(spread.values.elements, want[o].dtype, want[o].shape);
    std::vector<bool> blind(count);
    double swamped = 0;
    for (std::size_t i = 0; i < count; ++i) {
      blind[i] = rule != Swamped::tested && is_swamped(spread, i, sizes);
      // What is uncertain only for being at a jump is not blind.
      if (blind[i] && rule == Swamped::blind_unless_at_jumps) {
        if (!pinned) pinned = expected.spreads(contract, noise, Jumps::pinned);
        blind[i] = is_swamped((*pinned)[o], i, sizes);
      }
      swamped += blind[i] ? 1 : 0;
      blind[i] = blind[i] || !spread.knows(i);
    }
    // So much noise is no longer small beside the values, and 16 members do not show its tails.
    const bool is_too_noisy = swamped > Power::most_blind * static_cast<double>(count);
    if (is_too_noisy && blocks_ == 1) continue;
    // That may be so in this block alone, so its quiet elements are still tested.
    for (std::size_t i = 0; i < count && is_too_noisy; ++i)
      blind[i] = blind[i] || sigmas_of_a_quiet_element * spread.sigma[i] > sizes.of(i);

    output.want.elements = {count, Elements::Form::intervals};
    for (std::size_t i = 0; i < count; ++i) {
      Range range = want[o].elements[i];
      if (is_too_noisy ? !blind[i] : spread.knows(i)) {
        range.may_be_nan = false;
        range.free_sign = true;
        range.low = std::max(range.low, std::min(spread.value(i) - spread.radius[i], range.value));
        range.high =
            std::min(range.high, std::max(spread.value(i) + spread.radius[i], range.value));
      }
      output.want.elements.planes().set(i, range);
    }
    output.blind = std::move(blind);
    if (!is_too_noisy) output.spread = &spread;
  }
}

double NoiseTest::blind_share(std::size_t output) const {
  const std::vector<bool>& blind = outputs_[output].blind;
  return static_cast<double>(std::ranges::count(blind, true)) /
         std::max(static_cast<double>(blind.size()), 1.0);
}

Verdict NoiseTest::verdict() const {
  std::vector<Ranges> want;
  for (const Output& output : outputs_) want.push_back(output.want);
  Verdict verdict = compare(evidence_, want, basis_);
  verdict.noise = noise_;
  verdict.moments.resize(outputs_.size());
  for (std::size_t o = 0; o < outputs_.size() && !verdict.fault; ++o) {
    if (outputs_[o].spread == nullptr) continue;
    verdict.moments[o] = outputs_[o].spread->moments_with(outputs_[o].got);
    const std::string why = test_as_a_whole(verdict.moments[o], blocks_, o, verdict);
    if (!why.empty()) reject(evidence_, o, want[o], {.basis = basis_, .as_a_whole = why}, verdict);
  }
  return verdict;
}

std::string test_as_a_whole(const Moments& moments, double tests, std::size_t output,
                            Verdict& verdict) {
  const Moments::Limit size = moments.size_of_errors(tests);
  const Moments::Limit scale = moments.error_of_scale(tests);
  verdict.powers[output].resolution = std::min(verdict.powers[output].resolution, scale.limit);
  verdict.worst_ratio = std::max({verdict.worst_ratio, size.ratio(), scale.ratio()});
  if (size.ratio() <= 1 && scale.ratio() <= 1) return "";
  if (scale.ratio() > size.ratio()) {
    return fmt::format("its scale is off by {:.2g}, where rounding explains {:.2g}", scale.measure,
                       scale.limit);
  }
  return fmt::format(
      "its errors are {:.3g} times the rounding noise in RMS, where {:.3g} is the limit",
      size.measure, size.limit);
}

}  // namespace opdiff
