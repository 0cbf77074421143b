#pragma once

// Crosses a case with dtypes, layouts, gradients, devices and repeats. See docs/searching.md.

#include "trial/case.hpp"
#include "trial/trial.hpp"

namespace opdiff {

/// The trials of the case at `index`, each with an id of its own. A level includes those below it.
std::vector<Trial> trials_of(const Cases& cases, std::size_t index, Level level,
                             std::uint64_t seed);

const std::vector<std::string>& all_tags();

}  // namespace opdiff
