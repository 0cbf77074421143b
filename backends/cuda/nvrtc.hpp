#pragma once

// Compiling needs no GPU.

#include <string>
#include <vector>

namespace opdiff::cuda {

struct Cubin {
  std::string image;
  std::string log;
};

/// Throws with the log if the source does not compile.
Cubin compile_cubin(const std::string& source, const std::vector<std::string>& options);

}  // namespace opdiff::cuda
