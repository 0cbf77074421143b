#pragma once

// One trial on one backend: what its whole run and its run node by node have in common.

#include "execute/execution.hpp"
#include "execute/route.hpp"

namespace opdiff {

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

}  // namespace opdiff
