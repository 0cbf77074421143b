#pragma once

// Results that were computed elsewhere, and the verdict on them. See docs/judge.md.

#include "judge/judge.hpp"

namespace opdiff {

/// What some other program made of `graph` and `inputs`. All tensors are dense.
struct ExternalOutputs {
  Graph graph;
  std::vector<Tensor> inputs;  ///< the constants too
  std::vector<Tensor> outputs;
  std::vector<std::string> output_names;
  std::vector<std::string> node_names;  ///< neighbours may share one
  std::shared_ptr<Expectations> kept;   ///< of the graph and inputs, if other outputs will follow
  std::string library;                  ///< that computed them, if it is known
  std::string fused_node;               ///< what that library has in the place of the nodes
};

/// The values of all of a graph's inputs, from those that are not constants.
std::vector<Tensor> inputs_by_name(const Graph& graph, const std::map<std::string, Tensor>& given);

/// For the gradients of the inputs `wanted`, whose values the caller adds. `upstream` has
/// a gradient for each of `forward`'s outputs, which are all floats.
ExternalOutputs external_gradients(const ExternalOutputs& forward,
                                   const std::vector<Tensor>& upstream,
                                   const std::vector<std::string>& wanted);

/// One for each node that makes an output, in the order in which they run. Each starts from
/// the nearest values that `whole` has, so its bounds are tight at any depth.
std::vector<ExternalOutputs> split(const ExternalOutputs& whole);

/// With no statistics, and no maps.
Evidence evidence_of(const ExternalOutputs& external);

/// Outputs that were rejected under their contract.
struct Wrong {
  const ExternalOutputs& external;
  Contract contract;
  Fault fault;
};

/// A line that names the relaxations whose errors these look like. Empty if the first's look like
/// none.
std::string diagnosis(const std::vector<Wrong>& wrong);

/// Throws `Error` for values that cannot be judged, and for a scope that names no node.
Result judge_external(const std::vector<ExternalOutputs>& externals, const Contract& contract,
                      const std::vector<KnownIssue>& known, bool with_statistics);

}  // namespace opdiff
