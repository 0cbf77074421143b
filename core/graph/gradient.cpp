// Reverse mode, as a transformation from graph to graph.

#include <algorithm>

#include "graph/idioms.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/ops.hpp"

namespace opdiff {
namespace {

void accumulate(Value& total, const Value& term) { total = total ? total + term : term; }

/// The gradient of each of `values`, where it has one, from those of the graph's outputs.
Values propagate(const Graph& graph, const Values& values, const Values& upstream) {
  Values gradients(values.size());
  for (std::size_t i = 0; i < upstream.size(); ++i) {
    if (upstream[i]) accumulate(gradients[graph.outputs()[i]], upstream[i]);
  }
  for (std::size_t n = graph.nodes().size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    const Backward backward{picked(values, node.inputs), picked(values, node.outputs),
                            picked(gradients, node.outputs), node.attributes};
    if (std::ranges::none_of(backward.upstream, &Value::operator bool)) continue;
    Values terms;
    if (node.op->gradient) {
      terms = node.op->gradient(backward);
    } else if (node.definition) {
      terms =
          propagate(*node.definition, replay(*node.definition, backward.inputs), backward.upstream);
    }
    for (std::size_t i = 0; i < std::min(terms.size(), node.inputs.size()); ++i) {
      const Type& type = graph.type(node.inputs[i]);
      if (!terms[i] || !is_float(type.dtype)) continue;
      accumulate(gradients[node.inputs[i]], cast(sum_to(terms[i], type.shape), type.dtype));
    }
  }
  return gradients;
}

}  // namespace

Graph with_gradients(const Graph& graph, const std::vector<ValueId>& wanted) {
  Values inputs = sources_of(graph);
  const Values values = replay(graph, inputs);
  Values outputs = picked(values, graph.outputs());
  Values upstream(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_float(outputs[i].dtype())) continue;
    const std::string name = outputs.size() == 1 ? "upstream" : fmt::format("upstream{}", i);
    upstream[i] = input_like({.name = name, .is_upstream = true}, outputs[i].type());
    inputs.push_back(upstream[i]);
  }
  const Values gradients = propagate(graph, values, upstream);
  for (const ValueId id : wanted) {
    require(id < graph.inputs().size() && is_float(graph.type(id).dtype),
            "value {} is not a float input of the graph, so it has no gradient", id);
    outputs.push_back(gradients[id] ? gradients[id] : zeros_like(values[id]));
  }
  return {inputs, outputs};
}

}  // namespace opdiff
