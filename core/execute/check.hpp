#pragma once

// From a trial to a result.

#include "contract/known.hpp"
#include "execute/reference.hpp"
#include "judge/result.hpp"

namespace opdiff {

/// A backend under test.
struct TestedBackend {
  explicit TestedBackend(Backend& tested, std::vector<KnownIssue> issues = {})
      : backend(&tested), description(tested.describe()), known(std::move(issues)) {}

  Backend* backend;
  Description description;
  std::vector<KnownIssue> known;
  bool keeps_caches = false;  ///< from one program to the next, as twins need
};

/// Never throws for a backend's fault: that is a result too.
Result check(Reference& reference, const TestedBackend& tested);

inline Result check(const Trial& trial, const TestedBackend& tested) {
  Reference reference(trial);
  return check(reference, tested);
}

}  // namespace opdiff
