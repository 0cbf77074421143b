#pragma once

// A model as plain structs, so that few files need protobuf's headers.

#include <filesystem>
#include <set>

#include "opdiff/graph.hpp"

namespace onnx {
class NodeProto;
}

namespace opdiff::onnx_import {

inline constexpr int oldest_opset = 11;

/// What opdiff has no type for, such as "the dtype STRING". It is an error only if it is used.
struct Foreign {
  std::string what;
};

using Attribute =
    std::variant<std::int64_t, double, std::string, Shape, std::vector<double>, Tensor, Foreign>;

struct Operation {
  std::string label;  ///< for messages, such as "'/fc1/MatMul' (MatMul)"
  std::string type;   ///< with its domain in front, unless that is ONNX's own
  int opset = 0;
  std::vector<std::string> inputs;  ///< an empty name is one that is left out
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::shared_ptr<const onnx::NodeProto> proto;
};

/// An input or an output of the model.
struct Port {
  /// A size, a symbol, or an empty symbol for a size that is not known.
  using Dimension = std::variant<std::int64_t, std::string>;

  std::string name;
  std::variant<Foreign, DType> dtype;
  std::optional<std::vector<Dimension>> dimensions;
};

/// The file of a model or a tensor, and those that hold its external data.
struct Files {
  std::filesystem::path own;
  std::set<std::filesystem::path> external;
};

struct Model {
  Files files;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Attribute> initializers;  ///< each a Tensor, or Foreign
  std::vector<Operation> operations;              ///< with the model's own functions inlined
};

Model read_model(const std::filesystem::path& file);

/// For a number of TensorProto.DataType.
std::variant<Foreign, DType> dtype_of(std::int64_t code);

/// Whether the op is the same in its opset, which is older than `oldest_opset`, as in that one.
bool is_unchanged_since(const Operation& operation);
/// Whether ONNX's schema of the op has this attribute.
bool has_attribute(const Operation& operation, const std::string& name);
/// The nodes by which ONNX defines the op, for inputs of these types.
std::vector<Operation> definition_of(const Operation& operation,
                                     const std::vector<std::optional<Type>>& inputs);

}  // namespace opdiff::onnx_import
