#pragma once

// Shrinks one failure within a budget.

#include "shrink/fault.hpp"

namespace opdiff {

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
