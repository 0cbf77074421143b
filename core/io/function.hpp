#pragma once

// The op `function`: a composite whose definition is an attribute, as the text of a graph file. So
// it is saved, shrunk and replayed as any other node is.

#include <string>

#include "opdiff/graph.hpp"

namespace opdiff {

/// What `save_graph` writes.
std::string graph_text(const Graph& graph);

/// The outputs of the graph that has this text, on these operands.
Values inlined(const std::string& text, const Values& operands);

/// One node that computes `body`, whose first inputs are `operands`. Messages call it `name`.
Values call_function(const std::string& name, const Graph& body, const Values& operands);

}  // namespace opdiff
