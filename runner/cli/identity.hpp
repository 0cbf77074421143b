#pragma once

// What makes two runs parts of the same whole.

#include "runner/cli/options.hpp"

namespace opdiff {

/// Such as "model.onnx@1f3a9c02". A word that names no file stays as it is.
std::string with_digest(const std::string& word);
/// Such as " --input x=x.npy@1f3a9c02", for each of these assignments, in a fixed order.
std::string assignments_text(const char* option, Words assignments);

/// The head of the run's report, before any backend or result. With `identified`, it has the
/// `selection`, in which a file stands as its name and a digest, and the `weights`.
Head head_of(const RunSpec& spec, bool identified);

/// Of the runner, its library, its modules, and the plug-ins.
std::string build_digest(const Words& plugins);

}  // namespace opdiff
