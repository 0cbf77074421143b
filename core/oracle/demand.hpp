#pragma once

// Which sums have to be simulated for some elements of the outputs.

#include "oracle/plan.hpp"

namespace opdiff {

/// For each slot, the elements that those of the outputs depend on. Empty where there are none, and
/// where no sum comes before the slot.
std::vector<Marks> demand_of(const Plan& plan, const std::vector<Marks>& outputs);

}  // namespace opdiff
