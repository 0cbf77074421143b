#pragma once

// Has the failures of a run shrunk in workers of their own, and saves and reports the bugs.

#include "runner/commands/run.hpp"
#include "shrink/triage.hpp"

namespace opdiff {

/// Checks the trial on the last of the backends. A failure keeps its outputs. Nothing after Ctrl-C.
std::optional<Result> run_candidate(Workers& workers, const MaterialisedTrial& trial);

class Bugs {
 public:
  /// `make` makes an entry's trial again.
  Bugs(Run& run, decltype(Shrinking::make) make) : run_(run), make_(std::move(make)) {}

  /// Labels a trial's records, notes its failures, and adds them all to the run.
  void add(const TrialEntry& entry, Records records);
  /// Shrinks and saves each bug, and puts the bugs in the place of the run's failures.
  void finish(bool shrinks, bool renames_inputs);

 private:
  FailureGroup reported(const Bug& bug, std::size_t backend);

  Run& run_;
  decltype(Shrinking::make) make_;
  std::map<std::size_t, Triage> triages_;  ///< by backend
};

}  // namespace opdiff
