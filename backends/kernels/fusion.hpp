#pragma once

// One kernel for a chain of elementwise nodes of one shape.

#include <set>

#include "opdiff/graph.hpp"

namespace opdiff::kernels {

struct Fused {
  std::string text;
  std::vector<ValueId> tensors;  ///< those that it reads, then those that it writes
  Shape numbers;                 ///< the count of elements, then dtypes
};

/// `kept` is the results that are needed after the chain.
Fused fuse(const Graph& graph, const std::vector<const Node*>& chain,
           const std::set<ValueId>& kept);

}  // namespace opdiff::kernels
