#include "catalogue/file_case.hpp"

#include <algorithm>
#include <set>

#include "formats/graph_reader.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::size_t max_combinations = 64;

std::vector<GraphFile::Sizes> combinations(const GraphFile& file,
                                           const std::map<std::string, Shape>& given) {
  std::vector<GraphFile::Sizes> all{{}};
  for (const auto& [symbol, suggested] : file.symbols()) {
    const Shape& sizes = given.contains(symbol) ? given.at(symbol) : suggested;
    if (sizes.empty()) continue;  // building the graph then says where it is used
    require(all.size() * sizes.size() <= max_combinations,
            "the dimensions have more than {} combinations of sizes", max_combinations);
    std::vector<GraphFile::Sizes> longer;
    for (const GraphFile::Sizes& start : all) {
      for (const std::int64_t size : sizes) longer.emplace_back(start)[symbol] = size;
    }
    all = longer;
  }
  return all;
}

/// The inputs that are not constants.
std::vector<ValueId> free_inputs(const Graph& graph) {
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    if (!graph.inputs()[id].constant) ids.push_back(id);
  }
  return ids;
}

/// Integers within every axis that the input indexes. Nothing if it indexes none.
std::optional<Fill> index_fill(const Graph& graph, ValueId input) {
  std::int64_t limit = INT64_MAX;
  std::set<ValueId> copies{input};
  for (const Node& node : graph.nodes()) {
    if (node.inputs.size() > 1 && copies.contains(node.inputs[1])) {
      limit = std::min(limit, index_limit(graph, node).value_or(limit));
    }
    const bool copies_on = node.op->kind == Op::Kind::movement || node.name() == "cast";
    if (copies_on && copies.contains(node.inputs[0])) copies.insert(node.outputs[0]);
  }
  return limit == INT64_MAX
             ? std::nullopt
             : std::optional(Fill::integers(0, std::max<std::int64_t>(limit - 1, 0)));
}

CaseData case_of(const std::filesystem::path& path, const GraphFile& file,
                 const std::map<std::string, Shape>& sizes) {
  CaseData data{.name = path.stem(), .every_size = true};
  const auto graphs = std::make_shared<std::map<Shapes, Graph>>();
  for (const GraphFile::Sizes& combination : combinations(file, sizes)) {
    const Graph graph = file.build(combination);
    Shapes shapes;
    for (const ValueId id : free_inputs(graph)) shapes.push_back(graph.type(id).shape);
    require(!shapes.empty(), "{}: it has no input to fill, only constants", path.string());
    if (graphs->emplace(shapes, graph).second) data.shapes.push_back(shapes);
  }
  const Graph& first = graphs->at(data.shapes[0]);
  for (const ValueId id : free_inputs(first)) {
    Pin& pin = data.pins[data.operands.size()];
    const std::string& name = data.operands.emplace_back(first.inputs()[id].name);
    pin.dtype = [dtype = first.type(id).dtype](DType) { return dtype; };
    if (file.fills().contains(name)) {
      pin.fill = [fill = file.fills().at(name)](const Shapes&) { return fill; };
    } else if (index_fill(first, id)) {
      pin.fill = [graphs, id](const Shapes& shapes) {
        return index_fill(graphs->at(shapes), id).value();
      };
    }
  }
  data.dtypes = {first.type(free_inputs(first)[0]).dtype};
  data.fills = {Fill::normal,   Fill::zeros,          Fill::ones,   Fill::positive,
                Fill::negative, Fill::small_integers, Fill::tiny,   Fill::wide,
                Fill::near_one, Fill::large_mean,     Fill::masked, Fill::rare_special};
  data.build = [graphs](const Values& given) {
    Shapes shapes;
    for (const Value& value : given) shapes.push_back(value.shape());
    const Graph& graph = graphs->at(shapes);
    Values inputs = sources_of(graph);
    auto next = given.begin();
    for (const ValueId id : free_inputs(graph)) inputs[id] = *next++;
    return picked(replay(graph, inputs), graph.outputs());
  };
  return data;
}

}  // namespace

void add_graph_files(Cases& cases, const std::vector<std::filesystem::path>& files,
                     const std::map<std::string, Shape>& sizes) {
  std::set<std::string> names;
  std::map<std::string, Shape> symbols;
  std::vector<GraphFile> read;
  for (const std::filesystem::path& path : files) {
    require(names.insert(path.stem()).second,
            "two files are named '{}', and their trials' ids would clash", path.stem().string());
    const auto& own = read.emplace_back(path).symbols();
    symbols.insert(own.begin(), own.end());
  }
  for (const auto& entry : sizes) {
    if (!symbols.contains(entry.first))
      throw unknown_name("dimension", entry.first, keys_of(symbols));
  }
  for (std::size_t i = 0; i < files.size(); ++i) cases.add(case_of(files[i], read[i], sizes));
}

}  // namespace opdiff
