#include "graph/rebuild.hpp"
#include "judge/external.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

Tensor dense(const Tensor& x) { return gathered(x.dtype(), x.storage().data(), x.layout()); }

/// `makers` has the node that makes each value, and `places` the place of each that is an output.
ExternalOutputs part_ending_at(std::size_t last, const ExternalOutputs& whole,
                               const std::vector<std::size_t>& makers,
                               const std::map<ValueId, std::size_t>& places) {
  const Graph& graph = whole.graph;
  const auto is_input = [&](ValueId id) { return id < graph.inputs().size(); };
  std::set<std::size_t> nodes{last};
  std::set<ValueId> starts;
  for (std::vector<std::size_t> open{last}; !open.empty();) {
    const Node& node = graph.nodes()[open.back()];
    open.pop_back();
    for (const ValueId id : node.inputs) {
      if (is_input(id) || places.contains(id)) {
        starts.insert(id);
      } else if (nodes.insert(makers[id]).second) {
        open.push_back(makers[id]);
      }
    }
  }
  ExternalOutputs external;
  std::map<ValueId, Value> values;
  Values inputs;
  for (const ValueId id : starts) {
    const Type& type = graph.type(id);
    values[id] = is_input(id) ? source_of(graph, id)
                              : input(whole.output_names[places.at(id)], type.dtype, type.shape);
    inputs.push_back(values[id]);
    external.inputs.push_back(is_input(id) ? whole.inputs[id] : whole.outputs[places.at(id)]);
  }
  for (const std::size_t n : nodes) {
    const Node& node = graph.nodes()[n];
    Values operands;
    for (const ValueId id : node.inputs) operands.push_back(values.at(id));
    const Values results = same_node(node, operands);
    for (std::size_t i = 0; i < results.size(); ++i) values.emplace(node.outputs[i], results[i]);
    external.node_names.push_back(whole.node_names[n]);
  }
  Values outputs;
  for (const ValueId id : graph.nodes()[last].outputs) {
    if (!places.contains(id)) continue;
    outputs.push_back(values.at(id));
    external.outputs.push_back(whole.outputs[places.at(id)]);
    external.output_names.push_back(whole.output_names[places.at(id)]);
  }
  external.graph = Graph(inputs, outputs);
  return external;
}

}  // namespace

std::vector<Tensor> inputs_by_name(const Graph& graph, const std::map<std::string, Tensor>& given) {
  std::vector<Tensor> tensors;
  for (const Graph::Input& input : graph.inputs())
    tensors.push_back(input.constant ? dense(*input.constant) : given.at(input.name));
  return tensors;
}

ExternalOutputs external_gradients(const ExternalOutputs& forward,
                                   const std::vector<Tensor>& upstream,
                                   const std::vector<std::string>& wanted) {
  const std::vector<Graph::Input>& inputs = forward.graph.inputs();
  std::vector<ValueId> ids;
  for (const std::string& name : wanted) {
    ids.push_back(std::ranges::find(inputs, name, &Graph::Input::name) - inputs.begin());
    require(ids.back() < inputs.size() && is_float(forward.graph.type(ids.back()).dtype),
            "'{}' is not a float input, so it has no gradient", name);
  }
  const Graph both = with_gradients(forward.graph, ids);
  const Values sources = sources_of(both);
  const std::vector<ValueId> gradients(both.outputs().end() - std::ssize(ids),
                                       both.outputs().end());
  ExternalOutputs external{Graph(sources, picked(replay(both, sources), gradients)),
                           forward.inputs};
  external.inputs.insert(external.inputs.end(), upstream.begin(), upstream.end());
  while (external.inputs.size() < sources.size())
    external.inputs.push_back(dense(*both.inputs()[external.inputs.size()].constant));
  return external;
}

std::vector<ExternalOutputs> split(const ExternalOutputs& whole) {
  const Graph& graph = whole.graph;
  std::vector<std::size_t> makers(graph.types().size());
  for (std::size_t n = 0; n < graph.nodes().size(); ++n) {
    for (const ValueId id : graph.nodes()[n].outputs) makers[id] = n;
  }
  std::map<ValueId, std::size_t> places;
  std::set<std::size_t> last_nodes;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    places[graph.outputs()[i]] = i;
    last_nodes.insert(makers[graph.outputs()[i]]);
  }
  std::vector<ExternalOutputs> all;
  for (const std::size_t last : last_nodes)
    all.push_back(part_ending_at(last, whole, makers, places));
  return all;
}

}  // namespace opdiff
