#pragma once

#include "runner/options.hpp"

namespace opdiff {

/// What a command line asks for by name. The run succeeds only if all of it is judged.
struct Named {
  std::vector<std::string> backends;
  std::vector<std::string> files;      ///< by the name with which their ids start
  std::vector<std::string> filters;    ///< globs on the id
  std::vector<std::string> unmatched;  ///< filters that match no trial in any shard
  bool allow_partial = false;

  bool operator==(const Named&) const = default;
};

/// The backends but the reference, the filters, and the graph files.
Named named_by(const Options& options);

}  // namespace opdiff
