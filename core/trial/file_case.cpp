#include "trial/file_case.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "io/graph_reader.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "trial/trial.hpp"

namespace opdiff {
namespace {

constexpr std::size_t max_combinations = 64;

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
    // ONNX's wrapping Cast passes an index on through a remainder, and the last operand of a
    // select.
    const bool is_select = node.name() == "select";
    const bool copies_on = node.op->kind == Op::Kind::movement || node.name() == "cast" ||
                           node.name() == "truncate_mod" || is_select;
    if (copies_on && copies.contains(node.inputs[is_select ? 2 : 0]))
      copies.insert(node.outputs[0]);
  }
  return limit == INT64_MAX
             ? std::nullopt
             : std::optional(Fill::integers(0, std::max<std::int64_t>(limit - 1, 0)));
}

CaseData case_of(const std::filesystem::path& path, const GraphFile& file,
                 const Dimensions& sizes) {
  CaseData data{.name = path.stem(), .every_size = true};
  const auto graphs = std::make_shared<std::map<Shapes, Graph>>();
  for (const GraphFile::Sizes& combination : combinations(file.symbols(), sizes)) {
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

/// Wide integers that index nothing are most often masks. Zero and one also suit an index that is
/// computed from them. Nothing for a float, which takes the trial's fill.
std::optional<Fill> own_fill(const ModelGraph& model, ValueId input) {
  const std::string& name = model.graph.inputs()[input].name;
  if (model.fills.contains(name)) return model.fills.at(name);
  if (const std::optional<Fill> fill = index_fill(model.graph, input)) return fill;
  const DType dtype = model.graph.type(input).dtype;
  if (is_float(dtype)) return std::nullopt;
  return dtype != DType::boolean && size_of(dtype) <= 2 ? Fill::normal : Fill::binary(0.75);
}

Trial model_trial(const std::string& name, const ModelGraph& model, const Fill& fill,
                  std::uint64_t seed) {
  const Graph& graph = model.graph;
  Trial trial = plain_trial({}, graph, fill, seed);
  std::vector<std::string> shapes;
  std::string fill_name = "given";
  for (const ValueId id : free_inputs(graph)) {
    const std::optional<Fill> own = own_fill(model, id);
    trial.fills[id] = own.value_or(fill);
    shapes.push_back(to_string(graph.type(id).shape));
    if (!own) fill_name = fill.name();
    if (fill_name == "given" && trial.fills[id].name() != "given") fill_name = Fill::normal.name();
  }
  if (shapes.empty()) shapes.emplace_back("none");
  trial.id = {name, graph.type(0).dtype, fmt::to_string(fmt::join(shapes, ",")), fill_name,
              "dense"};
  if (graph.nodes().size() > 1) trial.tags = {"graph"};
  trial.node_names = model.node_names;
  trial.may_be_partial = true;
  trial.model = model.file;
  return trial;
}

}  // namespace

std::vector<GraphFile::Sizes> combinations(const Dimensions& symbols, const Dimensions& given) {
  std::vector<GraphFile::Sizes> all{{}};
  for (const auto& [symbol, suggested] : symbols) {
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

Fill given_fill(const Tensor& tensor) {
  return {"given", [tensor](const Fill::Element& element) { return tensor.at(element.index); }};
}

CaseData model_case(const std::string& name, const std::vector<ModelGraph>& graphs) {
  CaseData data{.name = name};
  data.own_trials = [name, graphs](Level level, std::uint64_t seed) {
    std::vector<Fill> fills{Fill::normal};
    if (level >= Level::full)
      fills.insert(fills.end(), {Fill::positive, Fill::small_integers, Fill::large_mean});
    std::vector<Trial> trials;
    for (const Fill& fill : fills) {
      for (const ModelGraph& model : graphs) {
        Trial trial = model_trial(name, model, fill, seed);
        if (std::ranges::count(trials, trial.id, &Trial::id) == 0)
          trials.push_back(std::move(trial));
      }
    }
    return trials;
  };
  return data;
}

CaseFile graph_case_file(const std::filesystem::path& path) {
  const GraphFile file(path);
  return {path, keys_of(file.symbols()), std::bind_front(case_of, path, file)};
}

void add_files(Cases& cases, const std::vector<CaseFile>& files, const Dimensions& sizes) {
  std::set<std::string> names;
  std::set<std::string> symbols;
  for (const CaseFile& file : files) {
    const std::string name = file.path.stem();
    require(names.insert(name).second,
            "two files are named '{}', and their trials' ids would clash", name);
    symbols.insert(file.symbols.begin(), file.symbols.end());
  }
  for (const auto& entry : sizes) {
    if (!symbols.contains(entry.first))
      throw unknown_name("dimension", entry.first, {symbols.begin(), symbols.end()});
  }
  for (const CaseFile& file : files) cases.add(file.make(sizes));
}

}  // namespace opdiff
