#pragma once

// One trial on one backend: what its whole run and its run node by node have in common.

#include "check/execution.hpp"
#include "check/program.hpp"
#include "check/route.hpp"

namespace opdiff {

/// Larger outputs are judged, but not kept to compare with other backends'.
inline constexpr std::size_t largest_kept = std::size_t{256} << 20;

struct Attempt {
  /// Replaces each composite that the backend declines by its definition. False if there is none.
  bool lower_graph();
  /// `inputs` are the program's, as ids of the placed graph. If it gives nothing, see `declined`.
  std::optional<Step> compile(Program program, const std::vector<ValueId>& inputs);
  Execution run(const Step& step, const TileJudge& judge_tile, bool keep_outputs);

  /// The trial's inputs, and then the constants that lowering added.
  std::vector<Source> graph_inputs() const;
  Source source_of(const Tensor& tensor) const;

  const Trial& trial;
  Reference& reference;
  const Subject& subject;
  Effort effort;
  Compilation* kept;
  Placed placed = place(trial, trial.graph);
  std::vector<std::string> node_names = trial.node_names;  ///< of the placed graph
  std::string declined;
  bool lacks_memory = false;
  std::set<std::string> avoided;  ///< the known crashes that it went round
  Result result;
};

}  // namespace opdiff
