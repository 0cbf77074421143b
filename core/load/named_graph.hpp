#pragma once

// A graph file of either format, as `runner judge` needs it.

#include "io/graph_reader.hpp"
#include "io/onnx/onnx.hpp"
#include "judge/external.hpp"
#include "load/arrays.hpp"

namespace opdiff {

struct NamedGraph {
  using Names = std::vector<std::string>;
  using Sizes = std::map<std::string, std::int64_t>;

  Names inputs;    ///< those that need values
  Names defaults;  ///< those that may be given
  Names outputs;
  Names results;  ///< all that may be judged: the outputs, and intermediate values
  Names symbols;
  /// For the outputs `wanted`, whose values the caller adds. Sizes follow from the arrays.
  std::function<ExternalOutputs(const Arrays& inputs, const Sizes& sizes, const Names& wanted)>
      external;
};

/// A .json or .onnx file.
NamedGraph open_graph(const std::filesystem::path& file);

/// The first array that has a symbol fixes it. One that disagrees then has the wrong shape.
NamedGraph::Sizes sizes_from(const GraphFile& file, const Arrays& inputs, NamedGraph::Sizes sizes);
/// Each array is read in the dtype of its input.
OnnxRequest request_with(const OnnxModel& model, const Arrays& inputs);

}  // namespace opdiff
