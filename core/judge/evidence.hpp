#pragma once

#include "opdiff/graph.hpp"

namespace opdiff {

/// One graph's outputs to judge. All tensors are dense.
struct Evidence {
  const Graph& graph;
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& outputs;
  std::vector<std::optional<ValueId>> replaces;  ///< for each output, the input that it overwrote
  std::int64_t first_row = 0;                    ///< where these tensors start, in a larger trial
  bool with_statistics = true;
  bool with_maps = true;
  bool was_poisoned = true;  ///< if not, a NaN that has the poison's bits is a NaN like any other
  bool has_failed = false;   ///< an earlier tile has, so no slow simulation can change the status
  std::span<const std::string> output_names = {};
};

}  // namespace opdiff
