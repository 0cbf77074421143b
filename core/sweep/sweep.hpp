#pragma once

// Judges every input of a function. See docs/searching.md.

#include "execute/check.hpp"
#include "sweep/findings.hpp"

namespace opdiff {

/// Judges the inputs with these numbers on each backend, against one reference. It never throws
/// for a backend's fault. `turn_to` hears which backend is about to be called.
std::vector<SweepFindings> sweep(const Space& space, Patterns inputs,
                                 const std::vector<const TestedBackend*>& backends,
                                 const std::function<void(std::size_t)>& turn_to = {});

/// All of `space` on one backend, in this thread.
Result sweep(const Space& space, const TestedBackend& tested);

}  // namespace opdiff
