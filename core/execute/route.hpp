#pragma once

// Runs a trial along its route: as one program, node by node, or both.

#include "execute/plan.hpp"

namespace opdiff {

enum class Effort : bool { outputs_only, every_node };

/// Runs `trial`, which is that of `reference` but may place its tensors elsewhere.
Result run_trial(const Trial& trial, Reference& reference, const TestedBackend& tested,
                 Effort effort, Compilation* kept = nullptr);

}  // namespace opdiff
