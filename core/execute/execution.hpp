#pragma once

// Runs one compiled program in guarded memory, and judges what it did.

#include "execute/memory.hpp"
#include "execute/plan.hpp"

namespace opdiff {

/// Judges one tile, given its inputs and outputs.
using TileJudge = std::function<Verdict(const Tile&, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& outputs)>;

struct Execution {
  Verdict verdict;
  std::vector<Tensor> outputs;  ///< dense; none unless they were to be kept
};

/// Runs `step` as often as the trial says. An exception from the backend becomes the fault.
Execution execute(const CompiledProgram& step, const TestedBackend& tested,
                  const Reference& reference, const TileJudge& judge_tile, bool keep_outputs);

/// The values of one tile of each source.
std::vector<Tensor> tile_of(const std::vector<Source>& sources, const Tile& tile);

}  // namespace opdiff
