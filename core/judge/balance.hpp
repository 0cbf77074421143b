#pragma once

#include "judge/evidence.hpp"
#include "judge/verdict.hpp"

namespace opdiff {

/// For each node that may share a gradient among ties, if its results are outputs: whether the
/// shares add up. The bounds cannot tell, since each share may be anything up to the whole.
std::optional<Fault> check_balances(const Evidence& evidence, const Contract& contract);

}  // namespace opdiff
