#include <fmt/format.h>

#include "execute/attempt.hpp"
#include "graph/blocks.hpp"
#include "graph/rebuild.hpp"
#include "platform/own_work.hpp"

namespace opdiff {
namespace {

TileJudge judge_of(const Attempt& attempt, const CompiledProgram& step, bool with_statistics) {
  return [&, with_statistics](const Tile& tile, const auto& inputs, const auto& outputs) {
    if (!attempt.reference.is_derived() || attempt.effort == Effort::outputs_only) return Verdict{};
    const Contract& contract = attempt.tested.description.contract;
    const Graph graph = attempt.reference.tiling().part(step.program.graph, tile);
    const std::vector<Position> positions =
        attempt.reference.tiling().positions(step.program.graph, tile);
    return judge({graph, inputs, outputs, {}, positions, with_statistics}, contract, step.issues);
  };
}

/// The oracle's values for a graph's outputs, each rounded to its dtype.
std::vector<Tensor> right_outputs(const Graph& graph, const std::vector<Source>& sources,
                                  const Tiling& tiling) {
  std::vector<std::vector<std::byte>> bytes;
  for (const Type& type : picked(graph.types(), graph.outputs()))
    bytes.emplace_back(element_count(type.shape) * size_of(type.dtype));
  for (const Tile& tile : tiling.tiles()) {
    const std::vector<Tensor> inputs = tile_of(sources, tile);
    const std::vector<Position> positions = tiling.positions(graph, tile);
    const Blocks blocks(tiling.part(graph, tile));
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      const GraphBlock block = blocks[b];
      const std::vector<Ranges> all =
          evaluate(block.graph, block.share_of(inputs), {}, Sums::quick);
      for (std::size_t i = 0; i < all.size(); ++i) {
        const Ranges& y = all[i];
        Position position{block.origins[block.graph.outputs()[i]],
                          graph.type(graph.outputs()[i]).shape};
        if (!positions.empty() && !y.shape.empty()) position.origin[0] += positions[i].origin[0];
        const Tensor part(y.dtype, y.shape, {y.elements.planes().value, y.elements.size()});
        scatter_bytes(part.storage(), position.layout_of(y.shape), size_of(y.dtype),
                      bytes[i].data());
      }
    }
  }
  std::vector<Tensor> outputs;
  for (const Type& type : picked(graph.types(), graph.outputs()))
    outputs.emplace_back(type.dtype, Layout::dense(type.shape), std::move(bytes[outputs.size()]));
  return outputs;
}

/// The elements of a step that is a view, bit for bit.
Tensor viewed(const CompiledProgram& step, const Tiling& tiling) {
  const Graph& graph = step.program.graph;
  const Node& node = graph.nodes()[0];
  const Tensor x = step.inputs[0](tiling.tiles()[0]);
  const Shape& shape = graph.type(graph.outputs()[0]).shape;
  const Layout layout = node.name() == "reshape" ? Layout::dense(shape)
                        : node.name() == "broadcast"
                            ? x.layout().broadcast_to(shape)
                            : x.layout().transposed(node.attributes.integers("order"));
  return gathered(x.dtype(), x.storage().data(), layout);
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
    if (step.is_view && attempt.reference.tiling().is_whole())
      execution.outputs = {viewed(step, attempt.reference.tiling())};
    // It was left out, or a known issue has spoilt its outputs.
    if (execution.outputs.empty()) {
      if (!judges_each) return nodes;
      execution.outputs = as_own_work(static_cast<double>(bytes_needed(step.program)), [&] {
        return right_outputs(step.program.graph, step.inputs, attempt.reference.tiling());
      });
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
