#pragma once

// ONNX models and tensors. Each function throws `Error` with the file and the cause.
// See docs/models.md.

#include <filesystem>

#include "opdiff/graph.hpp"

namespace opdiff {

struct OnnxTensor {
  std::string name;  ///< may be empty
  Tensor tensor;
};

/// Reads a `.pb` file that holds one TensorProto.
OnnxTensor read_onnx_tensor(const std::filesystem::path& file);

/// What fixes a model's sizes, and which of its values are wanted.
struct OnnxRequest {
  /// Each must suit the input's declared type, and binds its symbolic dimensions. It stays an
  /// input of the graph, but shapes, axes and the like that depend on it are folded from it.
  std::map<std::string, Tensor> inputs;
  std::map<std::string, std::int64_t> sizes;
  /// The values that become the graph's outputs, intermediate ones too. Empty for the model's own.
  std::vector<std::string> outputs;
  std::map<std::string, std::string> sources;  ///< the file of each of `inputs`, for messages
};

struct OnnxGraph {
  /// Its inputs are `OnnxModel::inputs()` by name and in order, then each initializer that the
  /// request overrides, then constants.
  Graph graph;
  std::vector<std::string> outputs;     ///< for each of the graph's outputs
  std::vector<std::string> node_names;  ///< for each node, such as "'/fc1/MatMul' (MatMul)"
};

namespace onnx_import {
struct Model;
}

class OnnxModel {
 public:
  explicit OnnxModel(const std::filesystem::path& file);

  /// The inputs that have no initializer.
  std::vector<std::string> inputs() const;
  /// The inputs that have one, and so may be given or not.
  std::vector<std::string> defaults() const;
  std::vector<std::string> outputs() const;
  /// What the nodes make, in their order: intermediate values and outputs.
  std::vector<std::string> results() const;
  /// The symbolic dimensions of the inputs.
  std::vector<std::string> symbols() const;
  /// The dtype that an input or an output is declared with, if any.
  std::optional<DType> declared_dtype(const std::string& name) const;
  /// The files that hold its external data: each once, as an absolute path, in sorted order.
  std::vector<std::filesystem::path> external_files() const;

  /// The error lists every op and attribute that is not supported.
  OnnxGraph import(const OnnxRequest& request) const;

 private:
  std::shared_ptr<const onnx_import::Model> model_;
};

}  // namespace opdiff
