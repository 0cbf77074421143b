#pragma once

// The words for what the judge rejects.

#include "check/memory.hpp"
#include "check/statistics.hpp"

namespace opdiff {

/// Two lines: what came out, and what should have.
std::string comparison_text(double got, const Range& want, DType dtype, const std::string& basis);

/// `unwritten` of the rejected elements still hold the poison. `basis` names the bound's source.
Fault rejection(const Graph& graph, std::size_t output, const Statistics& statistics,
                std::int64_t unwritten, const std::string& basis);

Fault imbalance(const Range& residue);

}  // namespace opdiff
