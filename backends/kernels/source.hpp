#pragma once

// The kernel text that OpenCL and CUDA share.

#include <set>
#include <string>

#include "opdiff/graph.hpp"

namespace opdiff::kernels {

/// The work-items in a group. It is fixed, so that a driver need not specialise a kernel again.
inline constexpr std::int64_t lanes = 64;
/// The parameters of one tensor: its dtype, offset and rank, and a size and stride for each axis.
inline constexpr std::int64_t tensor_parameters = 3 + (2 * max_rank);
inline constexpr const char* kernel_name = "run";

enum class Language : bool { opencl, cuda };

/// What goes before each kernel's text.
std::string prelude(Language language);

/// A kernel over `tensors` tensors. Its arguments are the parameter array, the index of its first
/// parameter, and each tensor's memory. In `body`, `TENSOR(k)` is a tensor, `n` is the numbers
/// that follow the tensors' parameters, and T, LOAD and STORE are for the type of `dtype`.
std::string kernel_text(std::size_t tensors, const std::string& body, DType dtype = DType::f32);

/// The C type that `dtype` is computed in, and the suffix of its load and store functions.
const char* type_of(DType dtype);
char suffix_of(DType dtype);

/// The expression of an elementwise primitive in {0}, {1} and {2}. Null for any other op.
const char* expression_of(std::string_view op, DType operand);

/// The body of the kernel for a primitive that is not elementwise. Null for any other op.
const char* body_of(std::string_view name);

// One kernel for a chain of elementwise nodes of one shape.

struct Fused {
  std::string text;
  std::vector<ValueId> tensors;  ///< those that it reads, then those that it writes
  Shape numbers;                 ///< the count of elements, then dtypes
};

/// `kept` is the results that are needed after the chain.
Fused fuse(const Graph& graph, const std::vector<const Node*>& chain,
           const std::set<ValueId>& kept);

}  // namespace opdiff::kernels
