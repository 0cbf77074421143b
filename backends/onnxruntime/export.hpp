#pragma once

// A graph as an ONNX model.

#include <onnx/onnx_pb.h>

#include "opdiff/graph.hpp"

namespace opdiff::ort {

/// ONNX's numbers for the dtypes that the runtime's API can pass.
const std::map<DType, int>& type_codes();

inline std::string value_name(ValueId id) { return "v" + std::to_string(id); }

/// Constants become initializers. Throws `Refusal` for a node that ONNX has no op for.
onnx::ModelProto exported(const Graph& graph);

}  // namespace opdiff::ort
