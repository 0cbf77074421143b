#pragma once

// Our ops, as ggml's. ggml lists axes from the innermost, and has four.

#include <ggml.h>

#include <functional>

#include "backend/operands.hpp"

namespace opdiff::ggml {

struct Call {
  ggml_context* context;
  const Node& node;
  const std::vector<TensorRef>& tensors;  ///< the operands, and then the result
  std::vector<ggml_tensor*> in;           ///< null for a dtype that ggml lacks
  /// For a quantised product: a new tensor, which gets the codes and scales in ggml's blocks.
  ggml_tensor* blocks = nullptr;

  const Attributes& attributes() const { return node.attributes; }
  const TensorRef& result() const { return tensors.back(); }
};

/// Gives the tensor that holds the result. Throws `Refusal` where ggml would assert.
using Builder = std::function<ggml_tensor*(Call&)>;
const std::map<std::string, Builder>& builders();

/// Nothing if ggml lacks it.
std::optional<ggml_type> type_of(DType dtype);

/// The rows of Q4_0 or Q8_0 blocks. `codes` are [rows, K], and `scales` [rows, K / 32] in f16.
std::vector<std::byte> blocks_of(const Tensor& codes, const Tensor& scales);

inline void only_if(bool condition, const char* reason) {
  if (!condition) throw Refusal(reason);
}

}  // namespace opdiff::ggml
