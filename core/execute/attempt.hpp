#pragma once

// One trial on one backend, which runs whole, node by node, or both.

#include "execute/execution.hpp"
#include "execute/plan.hpp"

namespace opdiff {

// Runs a trial along its route: as one program, node by node, or both.

enum class Effort : bool { outputs_only, every_node };

/// Runs `trial`, which is that of `reference` but may place its tensors elsewhere.
Result run_trial(const Trial& trial, Reference& reference, const TestedBackend& tested,
                 Effort effort, Compilation* kept = nullptr);

struct Attempt {
  Execution run(const CompiledProgram& step, const TileJudge& judge_tile, bool keep_outputs);

  /// The trial's inputs, and then the constants that lowering added.
  std::vector<Source> graph_inputs() const;
  Source source_of(const Tensor& tensor) const;

  const Trial& trial;
  Reference& reference;
  const TestedBackend& tested;
  Effort effort;
  RoutePlan plan;
  Result result;
};

struct Nodes {
  /// Its powers are those of all nodes, and its statistics those of the graph's outputs.
  Verdict verdict;
  std::vector<Tensor> outputs;  ///< none if a node failed
  std::vector<Skipped> skipped;
};

/// Runs the graph node by node. Each is judged on what the backend made of the nodes before it.
/// Nothing if a node is declined and the trial may not be partial, or if all are declined.
std::optional<Nodes> run_nodes(Attempt& attempt);

/// "The first wrong node is ...", for the node of the placed graph at `index`.
std::string first_wrong(const Attempt& attempt, std::size_t index);

}  // namespace opdiff
