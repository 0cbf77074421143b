#pragma once

// What is passed to cuDNN for one node.

#include <array>

#include "backend/operands.hpp"

namespace opdiff::cuda {

/// A tensor as cuDNN's descriptors take it: four or five axes, and positive 32-bit strides.
struct Described {
  TensorRef where;
  std::vector<int> sizes;
  std::vector<int> strides;
};

struct CudnnPlan {
  enum class Family : std::uint8_t {
    activation,
    softmax,
    convolution,
    pooling,
    batch_norm,
    sampler
  };

  Family family = Family::activation;
  std::string op;
  Attributes attributes;
  std::vector<Described> tensors;  ///< the node's operands, and then its results

  // For convolution and pooling, along two or three axes. A signal is an image of one column.
  std::vector<int> kernel;
  std::vector<int> padding;
  std::vector<int> stride;
  std::vector<int> dilation;
  /// For convolution: where x, the weights and y, or their gradients, are among `tensors`.
  std::array<std::size_t, 3> roles{};
  bool weights_channels_last = false;
  /// For 16-bit convolutions whose tensors start at multiples of 16 bytes, as tensor cores need.
  bool tensor_cores = false;
};

/// It declines what cuDNN's documentation rules out.
std::variant<CudnnPlan, Declined> plan_cudnn(const Program& program);

}  // namespace opdiff::cuda
