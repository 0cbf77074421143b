#pragma once

// The graph files and models that a command line names, as cases.

#include "trial/file_case.hpp"

namespace opdiff {

struct GraphFiles {
  std::vector<std::string> files;  ///< .json or .onnx
  Dimensions dims;
  std::vector<std::string> inputs;  ///< as for `open_arrays`
};

/// A case for each file, or the catalogue if there is none.
Cases cases_of(const GraphFiles& graphs);

}  // namespace opdiff
