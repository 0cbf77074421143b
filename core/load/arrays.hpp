#pragma once

// The tensor files that a command line names.

#include "io/array.hpp"

namespace opdiff {

/// The members of the archive, by name. `only` picks one, where there are several.
Arrays open_npz(const std::filesystem::path& file, const std::string& only = "");

/// The arrays that the words after --input or --output name. Each word is one of
///   NAME=FILE             a .npy or .pb file; or a .npz with that member, or with just one
///   NAME=FILE.npz:MEMBER
///   FILE.npz              every member, under its own name
///   FILE                  under the name of the file, less its extension
/// A .safetensors file may stand wherever a .npz does.
Arrays open_arrays(const std::vector<std::string>& words);

}  // namespace opdiff
