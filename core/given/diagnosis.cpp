#include <fmt/ranges.h>

#include "given/contracts.hpp"

namespace opdiff {
namespace {

using Rounding = double (*)(double);

Tensor shortened(const Tensor& x, int bits, Rounding round) {
  std::vector<double> values = x.values();
  for (double& value : values) {
    const double step = std::ldexp(format_of(DType::f32).ulp(value), 24 - bits);
    if (std::isfinite(value)) value = round(value / step) * step;
  }
  return {x.dtype(), x.shape(), values};
}

/// The bound for short operands is wide enough to hold other faults too. Where the operands are
/// at hand, shortening them as hardware does tells the two apart.
bool is_refuted(const Claim& claim, const Contract& before, const Contract& eased) {
  const Node& node = claim.graph.nodes()[0];
  if (eased.matmul_bits == before.matmul_bits || claim.graph.nodes().size() > 1 ||
      (node.name() != "matmul" && node.name() != "gemm" && node.name() != "conv2d")) {
    return false;
  }
  Contract rest = eased;
  rest.matmul_bits = before.matmul_bits;
  const std::array<Rounding, 3> roundings{[](double x) { return std::trunc(x); },
                                          [](double x) { return std::round(x); },
                                          [](double x) { return std::rint(x); }};
  return std::ranges::none_of(roundings, [&](Rounding round) {
    Claim emulated = claim;
    for (const ValueId id : {node.inputs[0], node.inputs[1]})
      emulated.inputs[id] = shortened(claim.inputs[id], eased.matmul_bits, round);
    return holds(emulated, rest);
  });
}

struct Explanation {
  const Easing* easing = nullptr;
  bool refuted = false;
};

Explanation explain(const Claim& claim, const Contract& contract) {
  Explanation doubtful;
  for (const Easing& easing : easings()) {
    const Contract eased = easing.applied_to(contract);
    if (eased == contract || !easing.concerns(claim.graph) || !holds(claim, eased)) continue;
    if (!is_refuted(claim, contract, eased)) return {&easing};
    if (doubtful.easing == nullptr) doubtful = {&easing, true};
  }
  return doubtful;
}

}  // namespace

std::string diagnosis(const std::vector<const Claim*>& wrong, const Contract& contract) {
  Contract eased = contract;
  std::vector<const char*> words;
  std::vector<const char*> names;
  std::string doubts;
  for (const Claim* claim : wrong) {
    if (!names.empty() && holds(*claim, eased)) continue;
    const auto [easing, refuted] = explain(*claim, eased);
    if (easing == nullptr) {
      doubts += fmt::format("\nEven so, '{}' would be wrong.", claim->output_names[0]);
      break;
    }
    eased = easing->applied_to(eased);
    words.push_back(easing->words);
    names.push_back(easing->name);
    if (refuted) {
      doubts += fmt::format(
          "\nBut neither rounding nor truncating both operands reproduces '{}', so the cause is "
          "probably another.",
          claim->output_names[0]);
    }
  }
  if (names.empty()) return "";
  return fmt::format("It is consistent with {}. To allow that on purpose, add {} to --contract.{}",
                     fmt::join(words, ", and with "), fmt::join(names, ","), doubts);
}

}  // namespace opdiff
