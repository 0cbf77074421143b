#pragma once

// The trials of `runner fuzz`. See docs/searching.md.

#include "cases/random_motifs.hpp"
#include "trial/trial.hpp"

namespace opdiff {

inline constexpr std::int64_t most_random_nodes = 30;

/// Graph `number` of the sequence that `seed` starts. It depends on nothing else, given the same
/// cases and ops. Its `view` names its kinds of layout, joined by "+".
Trial random_trial(const Motifs& motifs, std::uint64_t seed, std::int64_t number);

}  // namespace opdiff
