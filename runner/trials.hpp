#pragma once

// Jobs that are trials: what their workers do, and how their answers are added up.

#include "runner/run.hpp"

namespace opdiff {

/// For a service: checks the trial on each backend of the job, and sends an `Answer` for each.
void answer_trial(const Trial& trial, const Job& job, Outbox& outbox, const Options& options,
                  const Subjects& subjects);

/// What `answer_trial` sent, or the crash or time-out.
Answers answers_of(const Replies& replies);

/// Adds a trial to the tally and the report. Gives whether it failed on some backend.
bool record_trial(const Entry& entry, const Answers& answers, RunTally& tally, Report& report);

/// Prints the summary and finishes the run. `more` holds more keys for the
/// report's head.
ExitCode finish_trials(Run& run, const RunTally& tally, const Options& options, const Json& more,
                       const std::function<void()>& print_more = {});

}  // namespace opdiff
