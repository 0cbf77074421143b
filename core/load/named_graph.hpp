#pragma once

// A graph file of either format, as `runner judge` needs it.

#include "io/array.hpp"
#include "io/graph_reader.hpp"
#include "io/onnx/onnx.hpp"
#include "judge/external.hpp"

namespace opdiff {

// The tensor files that a command line names.

/// The members of the archive, by name. `only` picks one, where there are several.
Arrays open_npz(const std::filesystem::path& file, const std::string& only = "");

/// The arrays that the words after --input or --output name. Each word is one of
///   NAME=FILE             a .npy or .pb file; or a .npz with that member, or with just one
///   NAME=FILE.npz:MEMBER
///   FILE.npz              every member, under its own name
///   FILE                  under the name of the file, less its extension
/// A .safetensors file may stand wherever a .npz does.
Arrays open_arrays(const std::vector<std::string>& words);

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
