#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "graph/rebuild.hpp"
#include "io/function.hpp"
#include "io/graph_reader.hpp"
#include "io/output_file.hpp"
#include "opdiff/graph_file.hpp"

namespace opdiff {
namespace {

using Json = nlohmann::ordered_json;

/// Inputs keep their names, as far as those differ.
std::vector<std::string> names_of(const Graph& graph) {
  std::set<std::string> taken;
  std::vector<std::string> names(graph.types().size());
  const auto is_input = [&](ValueId id) {
    return id < graph.inputs().size() && !graph.inputs()[id].constant;
  };
  for (ValueId id = 0; id < names.size(); ++id) {
    if (is_input(id) && taken.insert(graph.inputs()[id].name).second)
      names[id] = graph.inputs()[id].name;
  }
  for (ValueId id = 0; id < names.size(); ++id) {
    if (!names[id].empty()) continue;
    names[id] = fmt::format("v{}", id);
    while (!taken.insert(names[id]).second) names[id] += '_';
  }
  return names;
}

Json input_json(const Graph& graph, ValueId id, const std::string& name) {
  Json json{
      {"name", name}, {"dtype", to_string(graph.type(id).dtype)}, {"shape", graph.type(id).shape}};
  if (const auto& constant = graph.inputs()[id].constant) {
    json["values"] = Json::array();
    for (const double value : constant->values()) json["values"].push_back(number_json(value));
  }
  return json;
}

Json node_json(const Node& node, const std::vector<std::string>& names) {
  Json json{{"op", node.name()},
            {"inputs", picked(names, node.inputs)},
            {"outputs", picked(names, node.outputs)}};
  for (const auto& [key, attribute] : node.attributes.entries()) {
    const auto* real = std::get_if<double>(&attribute);
    json["attributes"][key] = real != nullptr
                                  ? number_json(*real)
                                  : std::visit([](const auto& v) { return Json(v); }, attribute);
  }
  return json;
}

}  // namespace

std::string graph_text(const Graph& graph) {
  const std::vector<std::string> names = names_of(graph);
  std::string inputs;
  std::string nodes;
  const auto add_line = [](std::string& lines, const Json& json) {
    lines += (lines.empty() ? "\n    " : ",\n    ") + json.dump();
  };
  for (ValueId id = 0; id < graph.inputs().size(); ++id)
    add_line(inputs, input_json(graph, id, names[id]));
  for (const Node& node : graph.nodes()) add_line(nodes, node_json(node, names));
  return fmt::format(
      "{{\n  \"format\": {},\n  \"inputs\": [{}\n  ],\n  \"nodes\": [{}\n  ],\n  \"outputs\": "
      "{}\n}}\n",
      graph_format, inputs, nodes, Json(picked(names, graph.outputs())).dump());
}

void save_graph(const Graph& graph, const std::filesystem::path& file) {
  std::ofstream stream(file);
  stream << graph_text(graph);
  stream.close();
  if (!stream.good()) cannot_write(file);
}

}  // namespace opdiff
