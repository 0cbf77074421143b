#include "graph/rebuild.hpp"

#include <algorithm>

#include "graph/expression.hpp"

namespace opdiff {

Value input_like(const Graph::Input& source, Type type) {
  auto expression = std::make_shared<Expression>();
  expression->types = {std::move(type)};
  expression->input = source;
  return {std::move(expression), 0};
}

Value source_of(const Graph& graph, ValueId index) {
  const Graph::Input& source = graph.inputs()[index];
  if (source.constant) return constant(*source.constant);
  return input_like(source, graph.type(index));
}

Values sources_of(const Graph& graph) {
  Values sources;
  for (ValueId i = 0; i < graph.inputs().size(); ++i) sources.push_back(source_of(graph, i));
  return sources;
}

Values same_node(const Node& node, const Values& operands) {
  const auto has_type = [](const Value& x, const Type& type) { return x.type() == type; };
  if (!node.definition || operands.size() != node.inputs.size() ||
      !std::ranges::equal(operands, std::span(node.definition->types()).first(operands.size()),
                          has_type)) {
    return call_all(node.name(), operands, node.attributes);
  }
  // A definition depends on the types alone, and is slow to build again.
  const auto same = std::make_shared<Expression>();
  same->op = node.op;
  same->operands = operands;
  same->attributes = node.attributes;
  same->types = picked(node.definition->types(), node.definition->outputs());
  same->definition = node.definition;
  Values results;
  for (std::size_t i = 0; i < same->types.size(); ++i) results.emplace_back(same, i);
  return results;
}

Values replay(const Graph& graph, Values inputs, const Rewrite& rewrite) {
  Values values = std::move(inputs);
  while (values.size() < graph.inputs().size()) values.push_back(source_of(graph, values.size()));
  for (const Node& node : graph.nodes()) {
    const Values results = rewrite(node, picked(values, node.inputs));
    values.insert(values.end(), results.begin(), results.end());
  }
  return values;
}

Graph graph_of(const Graph& graph, const Node& node) {
  Values operands;
  for (const ValueId id : node.inputs) {
    const Type& type = graph.type(id);
    // Alone, a backward op is held to its own definition, so no operand is an upstream gradient.
    if (id >= graph.inputs().size()) {
      operands.push_back(input("value " + std::to_string(id), type.dtype, type.shape));
    } else if (graph.inputs()[id].constant) {
      operands.push_back(source_of(graph, id));
    } else {
      operands.push_back(input(graph.inputs()[id].name, type.dtype, type.shape));
    }
  }
  return {operands, same_node(node, operands)};
}

std::vector<std::size_t> origins_of(const Values& inputs, const Values& outputs,
                                    const std::vector<Values>& stages) {
  // More outputs only add nodes after the others.
  Values all = outputs;
  for (const Values& stage : stages) all.insert(all.end(), stage.begin(), stage.end());
  const Graph wide(inputs, all);
  const std::size_t none = stages.size();
  std::vector<std::size_t> first(wide.types().size(), none);
  auto output = wide.outputs().begin() + std::ssize(outputs);
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    for (std::size_t i = 0; i < stages[stage].size(); ++i) first[*output++] = stage;
  }
  std::vector<std::size_t> origins(wide.nodes().size());
  for (std::size_t n = origins.size(); n-- > 0;) {
    const Node& node = wide.nodes()[n];
    origins[n] = std::ranges::min(picked(first, node.outputs));
    for (const ValueId id : node.inputs) first[id] = std::min(first[id], origins[n]);
  }
  origins.resize(Graph(inputs, outputs).nodes().size());
  for (std::size_t n = 0; n < origins.size(); ++n) {
    if (origins[n] == none) origins[n] = std::min(first[wide.nodes()[n].inputs[0]], none - 1);
  }
  return origins;
}

bool uses_op(const Graph& graph, std::string_view op) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.name() == op || (node.definition && uses_op(*node.definition, op));
  });
}

bool fits_in(const Graph& graph, std::int64_t elements, std::int64_t inner_elements) {
  const auto small = [&](const Type& type) { return element_count(type.shape) <= elements; };
  return std::ranges::all_of(graph.types(), small) &&
         std::ranges::all_of(graph.nodes(), [&](const Node& node) {
           return !node.definition || fits_in(*node.definition, inner_elements, inner_elements);
         });
}

Graph with_every_value(const Graph& graph) {
  const Values inputs = sources_of(graph);
  const Values all = replay(graph, inputs, same_node);
  return {inputs, Values(all.begin() + std::ssize(inputs), all.end())};
}

std::vector<int> uses_of(const Graph& graph) {
  std::vector<int> uses(graph.types().size());
  for (const ValueId id : graph.outputs()) ++uses[id];
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.inputs) ++uses[id];
  }
  return uses;
}

}  // namespace opdiff
