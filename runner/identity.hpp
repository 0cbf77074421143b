#pragma once

// What makes two runs parts of the same whole.

#include "runner/options.hpp"

namespace opdiff {

/// The same on every machine. It tells accidents apart, and is no defence against design.
std::uint64_t digest_of(std::string_view bytes, std::uint64_t start);

/// The command, with each option that decides which results there are and what they say. A file
/// stands as its name and a digest. Folders, devices, --shard, --jobs and --timeout are left out.
std::string selection_text(const Options& options);

/// For each model with external data, as `selection_text` names the model: a digest of that data.
std::map<std::string, std::string> weight_digests(const Options& options);

/// Of the runner, its modules, and the plug-ins.
std::string build_digest(const Options& options);

}  // namespace opdiff
