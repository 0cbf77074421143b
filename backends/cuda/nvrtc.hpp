#pragma once

// Compiling needs no GPU.

#include <string>
#include <vector>

namespace opdiff::cuda {

struct Cubin {
  std::string image;  ///< PTX, if the architecture is a virtual one
  std::string log;
};

/// Such as 90 for sm_90.
std::vector<int> nvrtc_architectures();

/// Throws with the log if the source does not compile.
Cubin compile_cubin(const std::string& source, const std::vector<std::string>& options);

}  // namespace opdiff::cuda
