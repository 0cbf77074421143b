#pragma once

// Jobs that are trials: how they are handed out, and what their workers do.

#include "runner/commands/run.hpp"

namespace opdiff {

/// The selection's trials, for a service that makes them again with `trial_source`. It notes in the
/// run's head which filters match none.
Work trials_of(Selection& selection, const Service& service, Run& run);

/// In a worker: the trials of such jobs.
std::function<const Trial&(const Job&)> trial_source(const std::string& setup);

/// Checks the trial on each backend of the job, and gives each record, with its outputs, to `send`
/// for as long as that says true.
void check_on_each(const Trial& trial, const Job& job, const Loaded& loaded,
                   const std::function<bool(std::size_t, Record&)>& send);

}  // namespace opdiff
