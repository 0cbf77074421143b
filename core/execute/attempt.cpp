#include "execute/attempt.hpp"

#include "backend/signature.hpp"

namespace opdiff {

Execution Attempt::run(const CompiledProgram& step, const TileJudge& judge_tile,
                       bool keep_outputs) {
  Execution execution = execute(step, tested, reference, judge_tile, keep_outputs);
  if (const std::string library = step.executable->library(); !library.empty()) {
    result.libraries.insert(library);
  }
  for (const KnownIssue* issue : step.issues) {
    const bool needed = execution.verdict.needed.contains(issue->name);
    if (needed || execution.verdict.reached.contains(issue->name))
      result.known_calls[issue->name].merge({1, needed ? 1 : 0});
  }
  if (auto& fault = execution.verdict.fault) {
    const auto& nodes = step.program.graph.nodes();
    if (nodes.size() == 1) result.op = nodes[0].name();
    if (nodes.size() <= 4)
      fault->message += "\ncall: " + signature_of(step.program, *step.executable);
    result.artifacts = step.executable->artifacts();
  }
  return execution;
}

std::vector<Source> Attempt::graph_inputs() const {
  std::vector<Source> sources = reference.inputs();
  for (const Graph::Input& input : std::span(plan.placed.graph.inputs()).subspan(sources.size())) {
    if (input.constant) sources.push_back(source_of(*input.constant));
  }
  return sources;
}

Source Attempt::source_of(const Tensor& tensor) const {
  return [&tiling = reference.tiling(), tensor](const Tile& tile) {
    return tiling.part(tensor, tile);
  };
}

}  // namespace opdiff
