#pragma once

// A graph file of either format, as `runner judge` needs it.

#include "arrays/array.hpp"
#include "given/claim.hpp"

namespace opdiff {

struct NamedGraph {
  using Names = std::vector<std::string>;
  using Sizes = std::map<std::string, std::int64_t>;

  Names inputs;    ///< those that need values
  Names defaults;  ///< those that may be given
  Names outputs;
  Names results;  ///< all that may be judged: the outputs, and intermediate values
  Names symbols;
  /// The claim about `wanted`, less its outputs' values. Sizes follow from the arrays.
  std::function<Claim(const Arrays& inputs, const Sizes& sizes, const Names& wanted)> claim;
};

/// A .json or .onnx file.
NamedGraph open_graph(const std::filesystem::path& file);

/// For `open_arrays`.
Tensor read_proto(const std::filesystem::path& file);

}  // namespace opdiff
