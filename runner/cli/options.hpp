#pragma once

// The options that several commands share, in groups. Each function throws `Error` for bad usage.

#include "load/cases.hpp"
#include "report/files/report.hpp"
#include "report/head.hpp"
#include "runner/cli/arguments.hpp"
#include "runner/workers/dispatch.hpp"
#include "runner/workers/interrupt.hpp"
#include "trial/selection.hpp"

namespace opdiff {

// What mpirun and srun tell each process that they start. No MPI library is needed for it.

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

inline constexpr double default_timeout = 300;

/// Nothing unless the command shares its work among ranks, and this process is one of several.
std::optional<Rank> rank_of(const Arguments& arguments);

BackendChoice backend_choice(const Arguments& arguments);
WorkerOptions worker_options(const Arguments& arguments);
TrialFilter trial_filter(const Arguments& arguments);
GraphFiles graph_files(const Arguments& arguments, Words files);
Shard shard_of(const Arguments& arguments);
ReportFiles report_files(const Arguments& arguments);

/// What decides which results a run has, and what they say.
struct RunSpec {
  explicit RunSpec(const Arguments& arguments, Words files = {});

  std::string command;
  Words operands;
  BackendChoice backends;
  TrialFilter filter;
  GraphFiles graphs;
  std::string own;  ///< the command's own such options, as words of a command line
  Shard shard;
  bool allow_partial = false;
};

}  // namespace opdiff
