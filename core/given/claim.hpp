#pragma once

// Results that were computed elsewhere, and the verdict on them. See docs/judge.md.

#include "judge/judge.hpp"

namespace opdiff {

/// That `graph` makes `outputs` of `inputs`. All tensors are dense.
struct Claim {
  Graph graph;
  std::vector<Tensor> inputs;  ///< the constants too
  std::vector<Tensor> outputs;
  std::vector<std::string> output_names;
  std::vector<std::string> node_names;  ///< neighbours may share one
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

/// Calls `visit` for each tile of a claim, for as long as it says true. Gives whether it always
/// did.
bool all_tiles(const Claim& claim, const std::function<bool(Evidence&)>& visit);

/// Throws `Error` for values that cannot be judged, and for a scope that names no node.
Result judge_claims(const std::vector<Claim>& claims, const Contract& contract,
                    const std::vector<KnownIssue>& known, bool with_statistics);

}  // namespace opdiff
