#include "backends/python/program.hpp"

#include <fmt/format.h>

#include "graph/rebuild.hpp"

namespace opdiff::python {
namespace {

bool has_same_nodes(const Graph& a, const Graph& b) {
  const auto same = [](const Node& x, const Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.attributes.entries() == y.attributes.entries();
  };
  const auto values = [](const Graph::Input& x) {
    return x.constant ? to_buffer(*x.constant) : std::vector<std::byte>{};
  };
  return a.types() == b.types() && a.outputs() == b.outputs() &&
         std::ranges::equal(a.nodes(), b.nodes(), same) &&
         std::ranges::equal(a.inputs(), b.inputs(), {}, values, values);
}

/// If the graph is what `with_gradients` made of its first outputs: how many those are, and which
/// inputs the others are the gradients of. Null otherwise.
Json gradients_in(const Graph& graph) {
  const std::vector<Graph::Input>& inputs = graph.inputs();
  const auto first = std::ranges::find_if(inputs, &Graph::Input::is_upstream);
  if (first == inputs.end()) return nullptr;
  std::vector<bool> is_backward(graph.types().size());
  for (ValueId id = 0; id < inputs.size(); ++id) is_backward[id] = inputs[id].is_upstream;
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.outputs)
      is_backward[id] = std::ranges::any_of(node.inputs, [&](ValueId x) { return is_backward[x]; });
  }
  std::vector<ValueId> forward = graph.outputs();
  forward.erase(std::ranges::find_if(forward, [&](ValueId id) { return is_backward[id]; }),
                forward.end());
  const Values sources = sources_of(graph);
  const Graph plain({sources.begin(), sources.begin() + (first - inputs.begin())},
                    picked(replay(graph, sources), forward));
  std::vector<std::vector<ValueId>> choices(1);
  for (ValueId id = 0; id < plain.inputs().size(); ++id) {
    if (plain.inputs()[id].constant || !is_float(plain.type(id).dtype)) continue;
    choices[0].push_back(id);
    choices.push_back({id});
  }
  for (const std::vector<ValueId>& wanted : choices) {
    if (forward.size() + wanted.size() == graph.outputs().size() &&
        has_same_nodes(with_gradients(plain, wanted), graph)) {
      return {{"forward", forward.size()}, {"wanted", wanted}};
    }
  }
  return nullptr;
}

/// JSON has no infinity, so a real number goes as its text, in an object.
Json attribute_json(const Attributes::Attribute& attribute) {
  if (const auto* real = std::get_if<double>(&attribute))
    return {{"real", fmt::format("{}", *real)}};
  return std::visit([](const auto& value) { return Json(value); }, attribute);
}

Json argument_json(ValueId value, const Argument& argument) {
  return {value, argument.buffer, argument.layout.strides, argument.layout.offset};
}

}  // namespace

Json program_json(const Program& program) {
  const Graph& graph = program.graph;
  Json json{{"gradients", gradients_in(graph)}};
  for (const char* list : {"types", "nodes", "inputs", "outputs", "upstream"})
    json[list] = Json::array();
  for (const Type& type : graph.types())
    json["types"].push_back(Json::array({to_string(type.dtype), type.shape}));
  for (const Node& node : graph.nodes()) {
    Json attributes = Json::object();
    for (const auto& [name, value] : node.attributes.entries())
      attributes[name] = attribute_json(value);
    json["nodes"].push_back({node.name(), node.inputs, node.outputs, attributes});
  }
  for (ValueId id = 0; id < program.inputs.size(); ++id) {
    json["inputs"].push_back(argument_json(id, program.inputs[id]));
    if (graph.inputs()[id].is_upstream) json["upstream"].push_back(id);
  }
  for (std::size_t i = 0; i < program.outputs.size(); ++i)
    json["outputs"].push_back(argument_json(graph.outputs()[i], program.outputs[i]));
  return json;
}

}  // namespace opdiff::python
