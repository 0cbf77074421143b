#pragma once

// Runs one compiled program in guarded memory, and judges what it did.

#include "check/check.hpp"
#include "check/memory.hpp"

namespace opdiff {

/// A compiled program, with all that it needs to run.
struct Step {
  Program program;
  std::unique_ptr<Executable> executable;
  std::vector<Source> inputs;
  std::vector<bool> remote;
  std::vector<const KnownIssue*> issues;  ///< those that are about it
};

/// Judges one tile, given its inputs and outputs.
using TileJudge = std::function<Verdict(const Tile&, const std::vector<Tensor>& inputs,
                                        const std::vector<Tensor>& outputs)>;

struct Execution {
  Verdict verdict;
  std::vector<Tensor> outputs;  ///< dense; none unless they were to be kept
};

/// Runs `step` as often as the trial says. An exception from the backend becomes the fault.
Execution execute(const Step& step, const Subject& subject, const Reference& reference,
                  const TileJudge& judge_tile, bool keep_outputs);

/// The values of one tile of each source.
std::vector<Tensor> tile_of(const std::vector<Source>& sources, const Tile& tile);

}  // namespace opdiff
