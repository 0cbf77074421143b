#pragma once

// Results that were computed elsewhere, and the verdict on them. See docs/judge.md.

#include "check/judge.hpp"
#include "check/result.hpp"

namespace opdiff {

/// That `graph` makes `outputs` of `inputs`. All tensors are dense.
struct Claim {
  Graph graph;
  std::vector<Tensor> inputs;  ///< the constants too
  std::vector<Tensor> outputs;
  std::vector<std::string> output_names;
  std::vector<std::string> node_names;  ///< neighbours may share one
  bool is_gradient = false;

  /// A gradient has many formulas, which differ at NaN and in the sign of a zero.
  Contract terms(Contract contract) const {
    if (is_gradient) contract.keeps_sign_of_zero = contract.propagates_nan = false;
    return contract;
  }
};

/// The values of all of a graph's inputs, from those that are not constants.
std::vector<Tensor> inputs_by_name(const Graph& graph, const std::map<std::string, Tensor>& given);

/// The claim, less its outputs' values, about the gradients of the inputs `wanted`. `upstream` has
/// a gradient for each of `forward`'s outputs, which are all floats.
Claim gradient_claim(const Claim& forward, const std::vector<Tensor>& upstream,
                     const std::vector<std::string>& wanted);

/// A claim for each node that makes an output, in the order in which they run. Each starts from
/// the nearest values that `whole` has, so its bounds are tight at any depth.
std::vector<Claim> split(const Claim& whole);

struct Finding {
  Verdict verdict;
  std::int64_t free = 0;  ///< the elements for which any number would do
};

Finding examine(const Claim& claim, const Contract& contract, bool with_statistics);
/// Whether `examine` would find no fault, by a check that could have failed. It is faster.
bool holds(const Claim& claim, const Contract& contract);

/// The result's message also says what a pass leaves open.
Result judge_claims(const std::vector<Claim>& claims, const Contract& contract,
                    bool with_statistics);

}  // namespace opdiff
