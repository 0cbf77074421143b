// A contract is suggested only where the errors look like its own. That an output would pass under
// it is not enough: so would many bugs, and the advice would hide them.

#include <fmt/ranges.h>

#include <numeric>

#include "given/contracts.hpp"

namespace opdiff {
namespace {

/// Whether the claim passes, by a check that could have failed.
bool holds(const Claim& claim, const Contract& contract) {
  Verdict all;
  const auto passes = [&](const Evidence& evidence) {
    all.add_tile(judge(evidence, contract));
    return !all.fault;
  };
  return all_tiles(claim, passes) && all.conclusive();
}

using Rounding = double (*)(double);

Tensor shortened(const Tensor& x, int bits, Rounding round) {
  std::vector<double> values = x.values();
  for (double& value : values) {
    const double step = std::ldexp(format_of(DType::f32).ulp(value), 24 - bits);
    if (std::isfinite(value)) value = round(value / step) * step;
  }
  return {x.dtype(), x.shape(), values};
}

bool is_lone_product(const Graph& graph) {
  const std::string& name = graph.nodes()[0].name();
  return graph.nodes().size() == 1 && (name == "matmul" || name == "gemm" || name == "conv2d");
}

/// Where the operands are at hand, they are shortened as hardware does it.
bool is_shortened(const Claim& claim, const Contract& before, const Contract& eased) {
  const Node& node = claim.graph.nodes()[0];
  Contract rest = eased;
  rest.matmul_bits = before.matmul_bits;
  const std::array<Rounding, 3> roundings{[](double x) { return std::trunc(x); },
                                          [](double x) { return std::round(x); },
                                          [](double x) { return std::rint(x); }};
  return std::ranges::any_of(roundings, [&](Rounding round) {
    Claim emulated = claim;
    for (const ValueId id : {node.inputs[0], node.inputs[1]})
      emulated.inputs[id] = shortened(claim.inputs[id], eased.matmul_bits, round);
    return holds(emulated, rest);
  });
}

/// Whether one offset for each column, as of a forgotten bias, or one factor for each row, as of a
/// dropped tail, explains much of these errors. `signs` are those of the right values.
bool has_structure(std::span<const double> z, std::span<const double> signs, std::size_t length) {
  const std::size_t rows = z.size() / length;
  std::vector<double> offsets(length);
  std::vector<double> factors(rows);
  double energy = 0;
  for (std::size_t i = 0; i < z.size(); ++i) {
    offsets[i % length] += z[i];
    factors[i / length] += z[i] * signs[i];
    energy += z[i] * z[i];
  }
  const auto explains = [&](const std::vector<double>& sums, std::size_t terms) {
    const double squares = std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0);
    // Chance alone explains one part in `terms`.
    return squares > energy * (2 + (0.25 * static_cast<double>(terms)));
  };
  return explains(offsets, rows) || explains(factors, length);
}

/// Whether the errors of an output are as large as the contract's own noise, all over it.
bool has_noise_of(const Evidence& e, std::size_t output, const Contract& eased, bool is_of_sums) {
  Encounters met;
  const Spread spread = simulate(e.graph, e.inputs, {e.graph.outputs()[output]}, eased, Sums::quick,
                                 met, Jumps::open)[0];
  const Format& format = format_of(spread.values.dtype);
  const std::vector<double> got = e.outputs[output].values();
  std::vector<double> z(got.size());
  std::vector<double> signs(got.size());
  std::vector<double> sizes;
  double squares = 0;
  double beyond_rounding = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (spread.weight[i] == 0) continue;
    const double error = got[i] - spread.value(i);
    z[i] = error * spread.weight[i];
    signs[i] = std::copysign(1.0, spread.value(i));
    sizes.push_back(std::abs(z[i]));
    squares += z[i] * z[i];
    beyond_rounding += std::abs(error) > format.ulp(spread.value(i)) / 2 ? 1 : 0;
  }
  if (sizes.empty()) return false;
  const Shape& shape = spread.values.shape;
  if (is_of_sums && !shape.empty() && has_structure(z, signs, shape.back())) return false;
  const auto count = static_cast<double>(sizes.size());
  std::ranges::nth_element(sizes, sizes.begin() + (std::ssize(sizes) / 2));
  // The median of a normal error's size is 0.67 of its RMS. That of a few large ones is far less.
  const double median = sizes[sizes.size() / 2];
  const double rms = std::sqrt(squares / count);
  return median > 0.05 && rms < 2 && median > 0.45 * rms && beyond_rounding > 0.25 * count;
}

bool has_nan(const Claim& claim) {
  return std::ranges::any_of(claim.inputs, [](const Tensor& x) {
    return std::ranges::any_of(x.values(), [](double value) { return std::isnan(value); });
  });
}

bool looks_like(const Wrong& wrong, const Contract& before, const Easing& easing) {
  const Contract eased = easing.applied_to(before);
  if (eased == before || !easing.concerns(wrong.claim.graph) || !wrong.fault.rejected) return false;
  const RejectedOutput& why = *wrong.fault.rejected;
  if (eased.propagates_nan != before.propagates_nan && !has_nan(wrong.claim)) return false;
  // These change nothing but special values and subnormals, so what they accept is of their kind.
  if (easing.only_special || eased.flushes_subnormals != before.flushes_subnormals)
    return (!easing.only_special || wrong.fault.cause == "wrong special value") &&
           holds(wrong.claim, eased);
  if (eased.matmul_bits != before.matmul_bits && is_lone_product(wrong.claim.graph))
    return is_shortened(wrong.claim, before, eased);

  const Pattern& pattern = why.pattern;
  const bool truncates = eased.rounds_to_nearest != before.rounds_to_nearest;
  if (truncates ? pattern.away_from_zero > 0.1 * pattern.count : pattern.explained_by_scale() > 0.9)
    return false;
  const bool narrows_sums = eased.narrow_sums != before.narrow_sums;
  if (narrows_sums && pattern.is_biased()) return false;
  if (!pattern.region(wrong.claim.outputs[why.output].shape()).empty()) return false;
  bool is_alike = false;
  all_tiles(wrong.claim, [&](const Evidence& first) {
    is_alike = has_noise_of(first, why.output, eased, narrows_sums);
    return false;
  });
  return is_alike && holds(wrong.claim, eased);
}

}  // namespace

std::string diagnosis(const std::vector<Wrong>& wrong) {
  std::vector<const Easing*> chosen;
  std::string rest;
  for (const Wrong& next : wrong) {
    Contract eased = next.contract;
    for (const Easing* easing : chosen) eased = easing->applied_to(eased);
    if (!chosen.empty() && holds(next.claim, eased)) continue;
    const auto easing = std::ranges::find_if(
        easings(), [&](const Easing& e) { return looks_like(next, eased, e); });
    if (easing == easings().end()) {
      rest = fmt::format("\nThat does not explain '{}'.", next.claim.output_names[0]);
      break;
    }
    chosen.push_back(&*easing);
  }
  if (chosen.empty()) return "";
  std::vector<const char*> words;
  std::vector<const char*> names;
  for (const Easing* easing : chosen) {
    words.push_back(easing->words);
    names.push_back(easing->name);
  }
  return fmt::format("It is consistent with {}. To allow that on purpose, add {} to --contract.{}",
                     fmt::join(words, ", and with "), fmt::join(names, ","), rest);
}

}  // namespace opdiff
