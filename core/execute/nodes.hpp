#pragma once

// Runs a graph node by node. Each is judged on what the backend made of the nodes before it.

#include "execute/attempt.hpp"

namespace opdiff {

struct Nodes {
  /// Its powers are those of all nodes, and its statistics those of the graph's outputs.
  Verdict verdict;
  std::vector<Tensor> outputs;  ///< none if a node failed
  std::vector<Skipped> skipped;
};

/// Nothing if a node is declined and the trial may not be partial, or if all are declined.
std::optional<Nodes> run_nodes(Attempt& attempt);

/// "The first wrong node is ...", for the node of the placed graph at `index`.
std::string first_wrong(const Attempt& attempt, std::size_t index);

}  // namespace opdiff
