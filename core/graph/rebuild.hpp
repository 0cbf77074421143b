#pragma once

// Making new graphs out of old ones.

#include <functional>

#include "opdiff/graph.hpp"

namespace opdiff {

/// A fresh input that is like `source`, but has this type.
Value input_like(const Graph::Input& source, Type type);

/// A fresh value for input `index` of `graph`: a constant if that is one.
Value source_of(const Graph& graph, ValueId index);
/// The same for all of its inputs.
Values sources_of(const Graph& graph);

template <class T>
std::vector<T> picked(const std::vector<T>& all, const std::vector<ValueId>& ids) {
  std::vector<T> result;
  result.reserve(ids.size());
  for (const ValueId id : ids) result.push_back(all[id]);
  return result;
}

using Rewrite = std::function<Values(const Node& node, const Values& operands)>;

/// The rewrite that changes nothing.
Values same_node(const Node& node, const Values& operands);

/// Builds `graph` again on `inputs`, which may leave out its trailing constants, and gives all
/// of its values by their ids.
Values replay(const Graph& graph, Values inputs, const Rewrite& rewrite = same_node);

/// The graph of `node` alone, with one input for each of its operands.
Graph graph_of(const Graph& graph, const Node& node);

/// For each node of `Graph(inputs, outputs)`, the first of `stages` whose values need it. The copy
/// that a graph makes of an output counts with the first stage that has that value, or else the
/// last.
std::vector<std::size_t> origins_of(const Values& inputs, const Values& outputs,
                                    const std::vector<Values>& stages);

/// Whether `op` is used in `graph`, or in a definition within it.
bool uses_op(const Graph& graph, std::string_view op);

/// Whether no value has more elements. Those inside a definition, such as a convolution's patches,
/// may be larger.
bool fits_in(const Graph& graph, std::int64_t elements, std::int64_t inner_elements);
/// The same graph, with the result of each node as an output, in the order of their ids.
Graph with_every_value(const Graph& graph);
/// For each value, how many nodes read it, and one more if it is an output.
std::vector<int> uses_of(const Graph& graph);

}  // namespace opdiff
