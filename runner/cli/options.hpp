#pragma once

// The options that several commands share, in groups. Each function throws `Error` for bad usage.

#include "load/cases.hpp"
#include "report/files/report.hpp"
#include "runner/cli/arguments.hpp"
#include "runner/cli/ranks.hpp"
#include "runner/workers/dispatch.hpp"
#include "trial/selection.hpp"

namespace opdiff {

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
