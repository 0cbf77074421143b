#pragma once

// Judges every input of a function. See docs/sweeps.md.

#include "check/check.hpp"
#include "sweep/findings.hpp"

namespace opdiff {

/// Judges the inputs with these numbers on each subject, against one reference. It never throws
/// for a backend's fault. `turn_to` hears which subject is about to be called.
std::vector<Findings> sweep(const Space& space, Patterns inputs,
                            const std::vector<const Subject*>& subjects,
                            const std::function<void(std::size_t)>& turn_to = {});

/// All of `space` on one subject, in this thread.
Result sweep(const Space& space, const Subject& subject);

}  // namespace opdiff
