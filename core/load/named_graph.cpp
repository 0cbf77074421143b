#include "load/named_graph.hpp"

#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Names = NamedGraph::Names;
using Sizes = NamedGraph::Sizes;

/// Each node by its first named result. More outputs only add nodes after the others.
Names node_names(const GraphFile::Named& named, Names names, Values values, std::size_t count) {
  for (const auto& [name, value] : named.values) {
    if (std::ranges::count(names, name) > 0) continue;
    names.push_back(name);
    values.push_back(value);
  }
  const Graph wide(named.inputs, values);
  std::map<ValueId, std::string> by_id;
  for (std::size_t i = 0; i < names.size(); ++i) by_id[wide.outputs()[i]] = names[i];
  Names labels;
  for (const Node& node : std::span(wide.nodes()).first(count))
    labels.push_back(
        fmt::format("'{}' ({})", by_id.lower_bound(node.outputs[0])->second, node.name()));
  return labels;
}

ExternalOutputs json_outputs(const GraphFile& file, const Arrays& inputs, const Sizes& sizes,
                             const Names& wanted) {
  const GraphFile::Named named = file.build_named(sizes_from(file, inputs, sizes));
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : inputs)
    tensors.emplace(name, array.as(named.values.at(name).type(), name));
  Values outputs;
  for (const std::string& name : wanted) outputs.push_back(named.values.at(name));
  const Graph graph(named.inputs, outputs);
  return {graph,
          inputs_by_name(graph, tensors),
          {},
          wanted,
          node_names(named, wanted, outputs, graph.nodes().size())};
}

NamedGraph open_json(const std::filesystem::path& path) {
  const GraphFile file(path);
  return {.inputs = file.inputs(),
          .outputs = file.outputs(),
          .results = file.results(),
          .symbols = keys_of(file.symbols()),
          .external = std::bind_front(json_outputs, file)};
}

ExternalOutputs onnx_outputs(const OnnxModel& model, const Arrays& inputs, const Sizes& sizes,
                             const Names& wanted) {
  OnnxRequest request = request_with(model, inputs);
  request.sizes = sizes;
  request.outputs = wanted;
  const OnnxGraph imported = model.import(request);
  return {imported.graph,
          inputs_by_name(imported.graph, request.inputs),
          {},
          wanted,
          imported.node_names};
}

NamedGraph open_onnx(const std::filesystem::path& path) {
  const OnnxModel model(path);
  Names results = model.results();
  for (const std::string& name : model.outputs()) {
    if (std::ranges::count(results, name) == 0) results.push_back(name);
  }
  return {model.inputs(), model.defaults(), model.outputs(),
          results,        model.symbols(),  std::bind_front(onnx_outputs, model)};
}

}  // namespace

Sizes sizes_from(const GraphFile& file, const Arrays& inputs, Sizes sizes) {
  for (const auto& [name, symbols] : file.input_symbols()) {
    if (!inputs.contains(name)) continue;
    const Array& array = inputs.at(name);
    require(array.shape.size() == symbols.size(),
            "{}: its shape is {}, and the graph's '{}' has {} axes", array.source,
            to_string(array.shape), name, symbols.size());
    for (std::size_t axis = 0; axis < symbols.size(); ++axis) {
      if (!symbols[axis].empty()) sizes.emplace(symbols[axis], array.shape[axis]);
    }
  }
  return sizes;
}

OnnxRequest request_with(const OnnxModel& model, const Arrays& inputs) {
  OnnxRequest request;
  for (const auto& [name, array] : inputs) {
    // An input of a dtype that opdiff lacks is among all that the import then refuses.
    const std::optional<DType> dtype = model.declared_dtype(name);
    if (dtype) request.inputs.emplace(name, array.read(*dtype));
    request.sources[name] = array.source;
  }
  return request;
}

NamedGraph open_graph(const std::filesystem::path& file) {
  return extension_of(file) == ".onnx" ? open_onnx(file) : open_json(file);
}

}  // namespace opdiff
