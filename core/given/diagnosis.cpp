#include <fmt/ranges.h>

#include "given/contracts.hpp"
#include "oracle/oracle.hpp"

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
bool is_not_shortened(const Claim& claim, const Contract& before, const Contract& eased) {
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

/// Whether some of the rejected elements are too large, which truncation would hardly make them.
bool is_not_truncated(const Claim& claim, const Contract& before, const Contract& eased) {
  if (eased.rounds_to_nearest == before.rounds_to_nearest) return false;
  const auto want = evaluate(claim.graph, claim.inputs, claim.terms(before), Sums::quick);
  for (std::size_t output = 0; output < want.size(); ++output) {
    const std::vector<double> got = claim.outputs[output].values();
    for (std::size_t i = 0; i < got.size(); ++i) {
      const Range& range = want[output].elements[i];
      if (!range.accepts(got[i]) && std::abs(got[i]) > std::abs(range.value)) return true;
    }
  }
  return false;
}

struct Explanation {
  const Easing* easing = nullptr;
  const char* doubt = nullptr;  ///< what speaks against it
};

Explanation explain(const Wrong& wrong, const Contract& contract) {
  const Claim& claim = wrong.claim;
  Explanation doubtful;
  for (const Easing& easing : easings()) {
    const Contract eased = easing.applied_to(contract);
    if (eased == contract || (easing.only_special && !wrong.special) ||
        !easing.concerns(claim.graph) || !holds(claim, eased)) {
      continue;
    }
    const char* doubt = is_not_shortened(claim, contract, eased)
                            ? "rounding or truncating both operands does not reproduce it"
                        : is_not_truncated(claim, contract, eased)
                            ? "some of its errors are away from zero"
                            : nullptr;
    if (doubt == nullptr) return {&easing};
    if (doubtful.easing == nullptr) doubtful = {&easing, doubt};
  }
  return doubtful;
}

}  // namespace

std::string diagnosis(const std::vector<Wrong>& wrong, const Contract& contract) {
  Contract eased = contract;
  std::vector<const char*> words;
  std::vector<const char*> names;
  std::string doubts;
  for (const Wrong& next : wrong) {
    if (!names.empty() && holds(next.claim, eased)) continue;
    const std::string& name = next.claim.output_names[0];
    const auto [easing, doubt] = explain(next, eased);
    if (easing == nullptr) {
      doubts += fmt::format("\nThat does not explain '{}'.", name);
      break;
    }
    eased = easing->applied_to(eased);
    words.push_back(easing->words);
    names.push_back(easing->name);
    if (doubt != nullptr)
      doubts += fmt::format("\nBut for '{}' the cause may be another: {}.", name, doubt);
  }
  if (names.empty()) return "";
  return fmt::format("It is consistent with {}. To allow that on purpose, add {} to --contract.{}",
                     fmt::join(words, ", and with "), fmt::join(names, ","), doubts);
}

}  // namespace opdiff
