#pragma once

// From a trial to a result.

#include "check/known.hpp"
#include "check/reference.hpp"
#include "check/result.hpp"

namespace opdiff {

/// A backend under test.
struct Subject {
  explicit Subject(Backend& tested, std::vector<KnownIssue> issues = {})
      : backend(&tested), description(tested.describe()), known(std::move(issues)) {}

  Backend* backend;
  Description description;
  std::vector<KnownIssue> known;
  bool keeps_caches = false;  ///< from one program to the next, as twins need
};

/// Never throws for a backend's fault: that is a result too.
Result check(Reference& reference, const Subject& subject);

inline Result check(const Trial& trial, const Subject& subject) {
  Reference reference(trial);
  return check(reference, subject);
}

}  // namespace opdiff
