#pragma once

// What the files that see protobuf's messages share.

#include <onnx/onnx_pb.h>

#include "io/about.hpp"
#include "io/onnx/model.hpp"

namespace opdiff::onnx_import {

/// `kind` is what the file should hold, such as "an ONNX model".
void parse(const std::filesystem::path& file, google::protobuf::MessageLite& message,
           std::string_view kind);

/// A Tensor, or Foreign. External data must lie in the folder of `files.own`, and their file is
/// added to `files.external`.
Attribute tensor_of(const onnx::TensorProto& proto, Files& files);

int code_of(DType dtype);

}  // namespace opdiff::onnx_import
