#include "load/cases.hpp"

#include <set>

#include "load/named_graph.hpp"
#include "tensor/text.hpp"
#include "trial/file_case.hpp"

namespace opdiff {
namespace {

using Names = std::vector<std::string>;

/// The arrays of --input, and the inputs that the files have.
struct Given {
  /// Those that are among a file's inputs.
  Arrays take(const Names& inputs) {
    names.insert(inputs.begin(), inputs.end());
    Arrays taken = arrays;
    std::erase_if(taken, [&](const auto& x) { return std::ranges::count(inputs, x.first) == 0; });
    return taken;
  }

  Arrays arrays;
  std::set<std::string> names;
};

CaseFile onnx_file(const std::filesystem::path& path, Given& given) {
  const OnnxModel model(path);
  Names inputs = model.inputs();
  std::ranges::copy(model.defaults(), std::back_inserter(inputs));
  const auto make = [path, model, arrays = given.take(inputs)](const Dimensions& sizes) {
    OnnxRequest request = request_with(model, arrays);
    std::map<std::string, Fill> fills;
    for (const auto& [name, tensor] : request.inputs) fills.emplace(name, given_fill(tensor));
    Dimensions symbols;
    for (const std::string& symbol : model.symbols()) symbols[symbol] = {};
    std::vector<ModelGraph> graphs;
    for (const auto& combination : combinations(symbols, sizes)) {
      request.sizes = combination;
      const OnnxGraph imported = model.import(request);
      const auto with_outputs = [model, request](const Names& outputs) {
        OnnxRequest wider = request;
        wider.outputs = outputs;
        const OnnxGraph made = model.import(wider);
        return std::pair(made.graph, made.node_names);
      };
      const ModelFile file{path, model.outputs(), model.results(), with_outputs};
      graphs.push_back(
          {imported.graph, imported.node_names, fills, std::make_shared<ModelFile>(file)});
    }
    return model_case(path.stem(), graphs);
  };
  return {path, model.symbols(), make};
}

/// With values of the user's, a graph file runs as it is written, as a model does.
CaseFile json_file(const std::filesystem::path& path, Given& given) {
  const GraphFile file(path);
  const Arrays arrays = given.take(keys_of(file.input_symbols()));
  if (arrays.empty()) return graph_case_file(path);
  const auto make = [path, file, arrays](Dimensions sizes) {
    for (const auto& [symbol, size] : sizes_from(file, arrays, {}))
      sizes.emplace(symbol, Shape{size});
    std::vector<ModelGraph> graphs;
    for (const auto& combination : combinations(file.symbols(), sizes)) {
      ModelGraph& model = graphs.emplace_back(file.build(combination), Names{}, file.fills());
      for (ValueId id = 0; id < model.graph.inputs().size(); ++id) {
        const std::string& name = model.graph.inputs()[id].name;
        if (model.graph.inputs()[id].constant || !arrays.contains(name)) continue;
        model.fills.insert_or_assign(name,
                                     given_fill(arrays.at(name).as(model.graph.type(id), name)));
      }
    }
    return model_case(path.stem(), graphs);
  };
  return {path, keys_of(file.symbols()), make};
}

}  // namespace

Cases cases_of(const GraphFiles& graphs) {
  require(graphs.inputs.empty() || !graphs.files.empty(),
          "--input needs a graph: runner check model.onnx --input x=x.npy");
  Given given{open_arrays(graphs.inputs)};
  std::vector<CaseFile> files;
  for (const std::filesystem::path path : graphs.files) {
    files.push_back(extension_of(path) == ".onnx" ? onnx_file(path, given)
                                                  : json_file(path, given));
  }
  for (const auto& [name, array] : given.arrays) {
    require(given.names.contains(name), "{}: {}", array.source,
            unknown_name("input", name, {given.names.begin(), given.names.end()}).what());
  }
  Cases cases = files.empty() ? catalogue() : Cases{};
  add_files(cases, files, graphs.dims);
  return cases;
}

}  // namespace opdiff
