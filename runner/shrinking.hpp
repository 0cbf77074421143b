#pragma once

// Shrinks one failure in worker processes, within a budget.

#include "runner/candidates.hpp"
#include "shrink/fault.hpp"

namespace opdiff {

struct Reduction {
  Draft draft;
  Result result;
  std::string only_when;    ///< a sentence, or nothing
  bool is_minimal = false;  ///< false if the budget ran out
  bool is_shrunk = false;   ///< false if `draft` is still the one given
  bool fails_alone = true;  ///< false if a new process never showed the failure
};

/// What it gives has failed in a process that ran nothing else, unless it is `draft` itself.
/// With `rename`, inputs take the names of the operands that they end up as.
Reduction reduce(const Draft& draft, const Result& failure, CandidateRunner& runner, double timeout,
                 bool rename);

}  // namespace opdiff
