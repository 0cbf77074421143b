#pragma once

// The words for what the judge rejects.

#include "judge/verdict.hpp"

namespace opdiff {

/// Two lines: what came out, and what should have.
std::string comparison_text(double got, const Range& want, DType dtype, const std::string& basis);

/// What kind of failure a rejected element is.
Cause cause_of(double got, const Range& want, bool is_unwritten);

/// Sets the cause and the message of a fault that has a `rejected` output, from its statistics.
void describe(Fault& fault, const Statistics& statistics);

/// Why a check is not conclusive.
std::string doubt_text(const Power& power);

Fault imbalance(const Range& residue);
Fault wrong_indices(const std::string& op);

}  // namespace opdiff
