#pragma once

// What mpirun and srun tell each process that they start. No MPI library is needed for it.

#include "report/head.hpp"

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

/// Open MPI ends all ranks as soon as one exits with a failure, so under it none leaves until all
/// are done. That takes its PMIx library, which is looked for only then.
void wait_for_other_ranks();

}  // namespace opdiff
