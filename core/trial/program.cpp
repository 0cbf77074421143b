#include "trial/program.hpp"

#include <algorithm>

#include "graph/rebuild.hpp"

namespace opdiff {
namespace {

/// Gives each value a buffer, the same one where values are the same or share.
Program assemble(const Graph& graph, const std::vector<Placement>& places,
                 const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs,
                 int device) {
  Program program{.graph = graph, .device = device};
  std::map<ValueId, std::size_t> buffers;
  const auto argument = [&](ValueId id) {
    Layout layout = places[id].layout;
    layout.offset += guard_elements;
    return Argument{
        layout, buffers.try_emplace(places[id].shares.value_or(id), buffers.size()).first->second};
  };
  for (const ValueId id : inputs) program.inputs.push_back(argument(id));
  for (const ValueId id : outputs) program.outputs.push_back(argument(id));
  return program;
}

std::vector<ValueId> first_ids(std::size_t count) {
  std::vector<ValueId> ids(count);
  for (ValueId id = 0; id < count; ++id) ids[id] = id;
  return ids;
}

class Lowerer {
 public:
  Lowerer(Backend& backend, int device) : backend_(backend), device_(device) {}

  bool replaced() const { return replaced_; }

  /// Gives all of the graph's values, by their ids.
  Values lower(const PlacedGraph& placed, const Values& inputs) {
    return replay(placed.graph, inputs, [&](const Node& node, const Values& operands) {
      if (node.name() == "either") return Values{operands[0]};
      if (!node.definition || takes(placed, node)) return same_node(node, operands);
      replaced_ = true;
      return picked(lower(definition_of(placed, node), operands), node.definition->outputs());
    });
  }

 private:
  bool takes(const PlacedGraph& placed, const Node& node) {
    return !std::holds_alternative<Declined>(backend_.compile(program_of(placed, node, device_)));
  }

  /// The definition's inputs and outputs lie where the node's do.
  static PlacedGraph definition_of(const PlacedGraph& outer, const Node& node) {
    PlacedGraph inner = place({}, *node.definition);
    for (ValueId i = 0; i < node.inputs.size(); ++i) {
      inner.values[i].layout = outer.values[node.inputs[i]].layout;
    }
    for (ValueId i = 0; i < node.outputs.size(); ++i) {
      inner.values[inner.graph.outputs()[i]].layout = outer.values[node.outputs[i]].layout;
    }
    return inner;
  }

  Backend& backend_;
  int device_;
  bool replaced_ = false;
};

}  // namespace

PlacedGraph place(const Trial& trial, const Graph& graph) {
  PlacedGraph placed{graph, trial.inputs};
  for (ValueId id = trial.inputs.size(); id < graph.types().size(); ++id) {
    placed.values.push_back({Layout::dense(graph.type(id).shape)});
  }
  for (std::size_t i = 0; i < trial.outputs.size(); ++i) {
    placed.values[graph.outputs()[i]] = trial.outputs[i];
  }
  return placed;
}

Program program_of(const PlacedGraph& placed, int device) {
  const Graph& graph = placed.graph;
  return assemble(graph, placed.values, first_ids(graph.inputs().size()), graph.outputs(), device);
}

Program program_of(const PlacedGraph& placed, const Node& node, int device) {
  return assemble(graph_of(placed.graph, node), placed.values, node.inputs, node.outputs, device);
}

bool overwrites_too_soon(const PlacedGraph& placed) {
  std::vector<ValueId> gone;
  for (const Node& node : placed.graph.nodes()) {
    if (std::ranges::find_first_of(node.inputs, gone) != node.inputs.end()) return true;
    for (const ValueId id : node.outputs) {
      if (const auto input = placed.values[id].shares) gone.push_back(*input);
    }
  }
  return false;
}

std::optional<Graph> lower(const Trial& trial, Backend& backend, int device,
                           std::vector<std::size_t>* origins) {
  Lowerer lowerer(backend, device);
  const Values inputs = sources_of(trial.graph);
  const Values values = lowerer.lower(place(trial, trial.graph), inputs);
  if (!lowerer.replaced()) return std::nullopt;
  const Values outputs = picked(values, trial.graph.outputs());
  if (origins != nullptr) {
    std::vector<Values> results;
    for (const Node& node : trial.graph.nodes()) results.push_back(picked(values, node.outputs));
    *origins = origins_of(inputs, outputs, results);
  }
  return Graph(inputs, outputs);
}

}  // namespace opdiff
