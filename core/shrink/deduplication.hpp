#pragma once

// Which failures are taken for one bug.

#include <set>

#include "shrink/fault.hpp"

namespace opdiff {

/// What a trial has that a fault may depend on.
struct Traits {
  std::set<std::string> ops;    ///< with those in their definitions
  std::set<std::string> kinds;  ///< "layout", "device", "shared", "dtype" and "repeat"
};

Traits traits_of(const Trial& trial);

/// What a shrunk failure comes down to.
struct BugSignature {
  Symptom symptom;
  Traits needs;  ///< its own ops, without their definitions
  std::set<std::string> libraries;
  bool elementwise = false;
  bool needs_many_elements = false;
};

BugSignature bug_signature(const MaterialisedTrial& shrunk, const Result& result);

/// Whether a trial with these traits may have met that fault.
bool explains(const BugSignature& signature, const Traits& traits);
/// Whether both are the same ops going wrong under the same kinds of condition.
bool is_same_bug(const BugSignature& a, const BugSignature& b);
/// Whether they could be one fault in code that their ops share, such as a loop's tail. That is
/// believed only of `least_family` bugs or more.
bool may_share_code(const BugSignature& a, const BugSignature& b);
inline constexpr std::size_t least_family = 4;

}  // namespace opdiff
