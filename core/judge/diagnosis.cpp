// A contract is suggested only where the errors look like its own. That an output would pass under
// it is not enough: so would many bugs, and the advice would hide them.

#include <fmt/ranges.h>

#include <numeric>
#include <ranges>

#include "judge/blockwise.hpp"
#include "judge/external.hpp"

namespace opdiff {
namespace {

/// Whether the outputs pass, by a check that could have failed.
bool holds(const ExternalOutputs& external, const Contract& contract) {
  Evidence evidence = evidence_of(external);
  evidence.stops_at_fault = true;
  const Verdict verdict = judge(evidence, contract);
  return !verdict.fault && verdict.conclusive();
}

/// All of a small graph, or the part of a large one where its errors start.
ExternalOutputs sample_of(const ExternalOutputs& whole, const RejectedOutput& why) {
  if (Blocks(whole.graph).size() == 1) return whole;
  Shape element = why.pattern.first;
  element.resize(why.type.shape.size());
  const BlockEvidence part(
      evidence_of(whole),
      Blocks::around(whole.graph, whole.graph.outputs()[why.output], element, 1 << 14));
  return {part.block.graph, part.inputs, part.outputs, whole.output_names};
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
bool is_shortened(const ExternalOutputs& external, const ExternalOutputs& sample,
                  const Contract& before, const Contract& relaxed) {
  const Node& node = external.graph.nodes()[0];
  Contract rest = relaxed;
  rest.matmul_bits = before.matmul_bits;
  const std::array<Rounding, 3> roundings{[](double x) { return std::trunc(x); },
                                          [](double x) { return std::round(x); },
                                          [](double x) { return std::rint(x); }};
  const auto holds_with = [&](ExternalOutputs emulated, Rounding round) {
    for (const ValueId id : {node.inputs[0], node.inputs[1]})
      emulated.inputs[id] = shortened(emulated.inputs[id], relaxed.matmul_bits, round);
    return holds(emulated, rest);
  };
  const bool is_all = sample.outputs[0].shape() == external.outputs[0].shape();
  return std::ranges::any_of(roundings, [&](Rounding round) {
    return holds_with(sample, round) && (is_all || holds_with(external, round));
  });
}

Tensor requantised(const Tensor& x, const Quantisation& to) {
  const Format& format = format_of(to.dtype);
  const std::size_t length = x.shape().back();
  std::vector<double> values = x.values();
  for (std::size_t first = 0, count = 0; first < values.size(); first += count) {
    count = std::min<std::size_t>(to.group > 0 ? to.group : length, length - (first % length));
    const std::span group = std::span(values).subspan(first, count);
    double scale = 0;
    for (const double value : group) scale = std::max(scale, std::abs(value) / format.largest);
    for (double& value : group) value = scale > 0 ? format.round(value / scale) * scale : value;
  }
  return {x.dtype(), x.shape(), values};
}

/// Wrong weights can cause just as much noise. So where all the activations are at hand, quantising
/// them must explain half of the errors' energy.
bool may_be_quantised(const ExternalOutputs& e, std::size_t output, const Quantisation& to) {
  std::vector<Tensor> inputs = e.inputs;
  for (const Node& node : e.graph.nodes()) {
    if (node.name() == "gemm") return true;
    if (!node.name().ends_with("matmul")) continue;
    const ValueId x = node.inputs[0];
    if (x >= inputs.size() || !is_arithmetic_float(inputs[x].dtype())) return true;
    inputs[x] = requantised(e.inputs[x], to);
  }
  const std::vector<double> got = e.outputs[output].values();
  const auto energy = [&](const std::vector<Tensor>& in) {
    const Ranges want = evaluate(e.graph, in, {}, Sums::quick)[output];
    double sum = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double error = got[i] - want.elements[i].value;
      if (std::isfinite(error)) sum += error * error;
    }
    return sum;
  };
  return energy(inputs) <= energy(e.inputs) / 2;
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
bool has_noise_of(const ExternalOutputs& e, std::size_t output, const Contract& relaxed,
                  bool is_of_sums) {
  Encounters met;
  const Spread spread = simulate(e.graph, e.inputs, {e.graph.outputs()[output]}, relaxed,
                                 Noise::all, met, Jumps::open)[0];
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

bool has_nan(const ExternalOutputs& external) {
  return std::ranges::any_of(external.inputs, [](const Tensor& x) {
    return std::ranges::any_of(x.values(), [](double value) { return std::isnan(value); });
  });
}

bool looks_like(const Wrong& wrong, const Contract& before, const Relaxation& relaxation) {
  const Contract relaxed = relaxation.applied_to(before);
  if (relaxed == before || !relaxation.concerns(wrong.external.graph) || !wrong.fault.rejected)
    return false;
  const RejectedOutput& why = *wrong.fault.rejected;
  if (relaxed.propagates_nan != before.propagates_nan && !has_nan(wrong.external)) return false;
  // These change nothing but special values and subnormals, so what they accept is of their kind.
  if (relaxation.only_special || relaxed.flushes_subnormals != before.flushes_subnormals)
    return (!relaxation.only_special || wrong.fault.cause == Cause::wrong_special_value) &&
           holds(wrong.external, relaxed);
  // The other kinds of error are everywhere.
  if (why.as_a_whole.empty() &&
      1e4 * why.pattern.count < static_cast<double>(element_count(why.type.shape)))
    return false;
  const ExternalOutputs sample = sample_of(wrong.external, why);
  if (relaxed.matmul_bits != before.matmul_bits && is_lone_product(wrong.external.graph))
    return is_shortened(wrong.external, sample, before, relaxed);

  const Pattern& pattern = why.pattern;
  const bool truncates = relaxed.rounds_to_nearest != before.rounds_to_nearest;
  if (truncates ? pattern.away_from_zero > 0.1 * pattern.count : pattern.explained_by_scale() > 0.9)
    return false;
  const bool narrows_sums = relaxed.narrow_sums != before.narrow_sums;
  if (narrows_sums && pattern.is_biased()) return false;
  if (!pattern.region(wrong.external.outputs[why.output].shape()).empty()) return false;
  if (relaxed.activations && relaxed.activations != before.activations &&
      !may_be_quantised(sample, why.output, *relaxed.activations))
    return false;
  return has_noise_of(sample, why.output, relaxed, narrows_sums) && holds(wrong.external, relaxed);
}

}  // namespace

std::string diagnosis(const std::vector<Wrong>& wrong) {
  std::vector<const Relaxation*> chosen;
  std::string rest;
  for (const Wrong& next : wrong) {
    Contract relaxed = next.contract;
    for (const Relaxation* relaxation : chosen) relaxed = relaxation->applied_to(relaxed);
    if (!chosen.empty() && holds(next.external, relaxed)) continue;
    const auto relaxation = std::ranges::find_if(
        relaxations(), [&](const Relaxation& e) { return looks_like(next, relaxed, e); });
    if (relaxation == relaxations().end()) {
      rest = fmt::format("\nThat does not explain '{}'.", next.external.output_names[0]);
      break;
    }
    chosen.push_back(&*relaxation);
  }
  if (chosen.empty()) return "";
  const auto words = std::views::transform(chosen, &Relaxation::words);
  const auto names = std::views::transform(chosen, &Relaxation::name);
  return fmt::format("It is consistent with {}. To allow that on purpose, add {} to --contract.{}",
                     fmt::join(words, ", and with "), fmt::join(names, ","), rest);
}

}  // namespace opdiff
