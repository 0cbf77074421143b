#pragma once

// Makes a failing trial as small and plain as it can be while it fails in the same way.

#include "shrink/fault.hpp"

namespace opdiff {

/// Runs a candidate. It gives nothing to stop the search, as when a budget is spent.
using Probe = std::function<std::optional<Result>(const MaterialisedTrial&)>;

struct Shrunk {
  MaterialisedTrial trial;
  Result result;
  /// Whether the search ran to its end, so that each condition that is left is needed.
  bool is_minimal = false;
  /// Whether it was tried in f32, and did not fail.
  bool needs_dtypes = false;
};

Shrunk shrink(const MaterialisedTrial& trial, const Result& failure, const Probe& probe);

// Shrinks one failure within a budget.

/// Checks a trial in another process, with a time-out. With `fresh`, in one that has run nothing
/// else. It gives nothing if it cannot go on.
using RunCandidate =
    std::function<std::optional<Result>(const MaterialisedTrial&, double timeout, bool fresh)>;

struct Reduction {
  MaterialisedTrial trial;
  Result result;
  std::string only_when;    ///< a sentence, or nothing
  bool is_minimal = false;  ///< false if the budget ran out
  bool is_shrunk = false;   ///< false if `trial` is still the one given
  bool fails_alone = true;  ///< false if a new process never showed the failure
};

/// What it gives has failed in a process that ran nothing else, unless it is `trial` itself.
/// With `rename`, inputs take the names of the operands that they end up as.
Reduction reduce(const MaterialisedTrial& trial, const Result& failure, const RunCandidate& run,
                 double timeout, bool rename);

}  // namespace opdiff
