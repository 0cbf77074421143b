#pragma once

// Finds a way to run a trial on a backend: as one program, node by node, or both.

#include "check/check.hpp"

namespace opdiff {

enum class Effort : bool { outputs_only, every_node };

/// The last whole program that ran, kept so that it can be resized for the next.
struct Compilation {
  Graph graph;
  std::unique_ptr<Executable> executable;
};

/// Runs `trial`, which is that of `reference` but may place its tensors elsewhere.
Result run_trial(const Trial& trial, Reference& reference, const Subject& subject, Effort effort,
                 Compilation* kept = nullptr);

}  // namespace opdiff
