// The module opdiff._files. It brings protobuf, so only opdiff._reader's own process loads it.

#include "load/named_graph.hpp"
#include "python/core/bindings.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::pair<Graph, NamedGraph::Names> graph_for(const NamedGraph& file,
                                              const std::map<std::string, Tensor>& inputs) {
  Arrays arrays;
  for (const auto& [name, tensor] : inputs) {
    const auto read = [&](DType dtype) {
      require(dtype == tensor.dtype(), "the input '{}' is {}, and the graph takes {}", name,
              to_string(tensor.dtype()), to_string(dtype));
      return tensor;
    };
    arrays[name] = {"the input '" + name + "'", tensor.shape(), read};
  }
  const ExternalOutputs external = file.external(arrays, {}, file.outputs);
  return {external.graph, external.node_names};
}

}  // namespace
}  // namespace opdiff

NB_MODULE(_files, module) {
  using namespace opdiff;
  nb::class_<NamedGraph>(module, "GraphFile")
      .def_ro("inputs", &NamedGraph::inputs)
      .def_ro("outputs", &NamedGraph::outputs)
      .def("graph", graph_for);
  module.def("open_graph", [](const std::string& path) { return open_graph(path); });
}
