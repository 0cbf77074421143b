#include <fmt/format.h>

#include "execute/attempt.hpp"
#include "graph/rebuild.hpp"

namespace opdiff {
namespace {

TileJudge judge_of(const Attempt& attempt, const CompiledProgram& step, bool with_statistics) {
  return [&, with_statistics](const Tile& tile, const auto& inputs, const auto& outputs) {
    if (!attempt.reference.is_derived() || attempt.effort == Effort::outputs_only) return Verdict{};
    const Contract& contract = attempt.tested.description.contract;
    const Graph graph = attempt.reference.tiling().part(step.program.graph, tile);
    return judge({graph, inputs, outputs, {}, tile.first, with_statistics}, contract, step.issues);
  };
}

/// The oracle's values for a graph's outputs, each rounded to its dtype.
std::vector<Tensor> right_outputs(const Graph& graph, const std::vector<Source>& inputs,
                                  const Tiling& tiling) {
  std::vector<std::vector<double>> values(graph.outputs().size());
  for (const Tile& tile : tiling.tiles()) {
    const std::vector<Ranges> ranges =
        evaluate(tiling.part(graph, tile), tile_of(inputs, tile), {}, Sums::quick);
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (tile.first > 0 && !tiling.splits(graph.type(graph.outputs()[i]).shape)) continue;
      for (const Range& range : ranges[i].elements) values[i].push_back(range.value);
    }
  }
  std::vector<Tensor> outputs;
  for (const ValueId id : graph.outputs()) {
    outputs.emplace_back(graph.type(id).dtype, graph.type(id).shape, values[outputs.size()]);
  }
  return outputs;
}

}  // namespace

std::string first_wrong(const Attempt& attempt, std::size_t index) {
  const std::string& op = attempt.plan.placed.graph.nodes()[index].name();
  return fmt::format("The first wrong node is {}{}.\n", attempt.plan.node_name(index),
                     attempt.trial.node_names.empty() ? "" : ", in its " + op);
}

std::optional<Nodes> run_nodes(Attempt& attempt) {
  const Graph& graph = attempt.plan.placed.graph;
  // Without a verdict on each node, a partial run would judge only the oracle's own values.
  const bool judges_each = attempt.reference.is_derived() && attempt.effort == Effort::every_node;
  const bool may_skip = attempt.trial.may_be_partial && judges_each;
  Nodes nodes;
  std::optional<std::vector<CompiledProgram>> steps =
      attempt.plan.compile_nodes(may_skip ? &nodes.skipped : nullptr);
  if (!steps) return std::nullopt;
  nodes.verdict.is_partial = !nodes.skipped.empty();

  std::vector<Source> values = attempt.graph_inputs();
  std::vector<int> uses = uses_of(graph);
  std::map<ValueId, Tensor> results;
  std::map<ValueId, Statistics> statistics;
  const auto is_output = [&](ValueId id) { return std::ranges::count(graph.outputs(), id) > 0; };
  for (std::size_t n = 0; n < steps->size(); ++n) {
    const Node& node = graph.nodes()[n];
    CompiledProgram step = std::move((*steps)[n]);
    step.inputs = picked(values, node.inputs);
    Execution execution;
    if (step.executable) {
      const bool reported = attempt.trial.may_be_partial && attempt.reference.wants_statistics &&
                            std::ranges::any_of(node.outputs, is_output);
      execution = attempt.run(step, judge_of(attempt, step, reported), true);
    }
    nodes.verdict.add_findings(execution.verdict);
    for (Power& power : execution.verdict.powers) {
      power.name = "node " + attempt.plan.node_name(n);
      nodes.verdict.powers.push_back(std::move(power));
    }
    if (auto& fault = nodes.verdict.fault) {
      fault->message = first_wrong(attempt, n) + fault->message;
      attempt.result.graph = sketch_of(attempt.plan.placed, n);
      return nodes;
    }
    // It was left out, or a known issue has spoilt its outputs.
    if (execution.outputs.empty()) {
      if (!judges_each) return nodes;
      execution.outputs =
          right_outputs(step.program.graph, step.inputs, attempt.reference.tiling());
    }
    execution.verdict.outputs.resize(node.outputs.size());
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      values.push_back(attempt.source_of(execution.outputs[i]));
      if (!is_output(node.outputs[i])) continue;
      results.emplace(node.outputs[i], execution.outputs[i]);
      statistics.emplace(node.outputs[i], std::move(execution.verdict.outputs[i]));
    }
    for (const ValueId id : node.inputs) {
      if (--uses[id] == 0) values[id] = {};
    }
  }
  for (const ValueId id : graph.outputs()) {
    nodes.outputs.push_back(results.at(id));
    nodes.verdict.outputs.push_back(statistics.at(id));
  }
  return nodes;
}

}  // namespace opdiff
