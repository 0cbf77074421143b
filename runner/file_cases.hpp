#pragma once

#include "runner/options.hpp"

namespace opdiff {

/// Adds a case for each .json or .onnx file on the command line, with its --dim and --input.
void add_named_files(Cases& cases, const Options& options);

}  // namespace opdiff
