#pragma once

// What mpirun and srun tell each process that they start. No MPI library is needed for it.

#include "runner/options.hpp"

namespace opdiff {

struct Rank {
  Shard shard;
  int local = 0;  ///< among the ranks on this machine
  int cores = 1;  ///< its share of this machine's
};

/// Nothing unless this process is one of several ranks. Throws `Error` for a bad variable.
std::optional<Rank> rank_of_process();

/// "r.2-of-4.json" for "r.json". A device, a pipe or an empty path stays as it is.
std::string path_for_rank(const std::string& path, const Rank& rank);

}  // namespace opdiff
