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

}  // namespace opdiff
