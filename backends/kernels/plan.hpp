#pragma once

// From a graph of primitives to launches. Nothing here knows OpenCL or CUDA.

#include "backends/kernels/gemm.hpp"
#include "backends/kernels/source.hpp"

namespace opdiff::kernels {

/// No launch has more groups, which is within every API's limit. Kernels loop over the rest.
inline constexpr std::int64_t max_groups = 65535;

struct Launch {
  std::string text;  ///< follows the prelude
  std::int64_t first_parameter = 0;
  std::vector<std::size_t> buffers;
  std::int64_t groups = 0;
};

struct Plan {
  /// The bytes of each. They are numbered after the program's own buffers.
  std::vector<std::size_t> temporaries;
  std::vector<std::int64_t> parameters;
  std::vector<std::variant<Launch, Gemm>> steps;

  /// What does the work, such as "generated kernels, cuBLAS".
  std::string libraries(const std::string& blas) const;
};

/// Matrix products in `blas_dtypes` become `Gemm` steps where their strides allow. In a chain of
/// fewer than `shortest_chain` elementwise nodes, each has a kernel that all graphs share.
std::variant<Plan, Declined> make_plan(const Program& program,
                                       const std::vector<DType>& blas_dtypes,
                                       std::size_t shortest_chain = 1);

/// The source and the build log of each of a plan's kernels, by the name of its file.
std::map<std::string, std::string> artifacts_of(const auto& built, const char* extension) {
  std::map<std::string, std::string> files;
  for (std::size_t i = 0; i < built.size(); ++i) {
    const std::string stem = "kernel" + std::to_string(i);
    files[stem + extension] = built[i]->source;
    files[stem + ".log"] = built[i]->log;
  }
  return files;
}

}  // namespace opdiff::kernels
