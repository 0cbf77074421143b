#pragma once

// What all commands with workers share: shards, the journal, Ctrl-C, progress and the reports.

#include "report/text.hpp"
#include "runner/cli/options.hpp"
#include "runner/workers/journal.hpp"

namespace opdiff {

/// The jobs of a whole run, in all its shards.
struct Work {
  const Service& service;
  std::string setup;
  std::optional<std::int64_t> count;  ///< how many there are, if they have an end
  const char* unit = "trials";        ///< for the progress line
  /// By default, jobs that have only their numbers, from 0 on. Keep it cheap: it also gives the
  /// jobs of other shards, and those that the journal has.
  JobSource jobs;
  std::optional<double> seconds;  ///< after which no job is started
  std::int64_t batch = 1;         ///< how many of the default jobs go to a worker in one message
};

class Run {
 public:
  /// Checks the paths to write, and starts the first worker.
  Run(const Arguments& arguments, RunSpec run_spec, const WorkerOptions& options);

  /// Waits for the backends, prints what they are, and starts the report. Throws `Unavailable` if
  /// one that was named cannot run.
  void start();

  /// Does this shard's jobs, until Ctrl-C. The listener gets each once, also from the journal.
  void work(const Work& work, const Listener& listener);
  /// Gives a trial's records its id, their backends' names, and the lines that repeat failures.
  void label(const TrialEntry& entry, Records& records) const;
  /// Adds labelled records to the report and the summary.
  void add(std::int64_t place, Records records);

  /// Prints `text`, writes the reports, drops the journal unless the run was interrupted, and
  /// gives the exit code.
  ExitCode finish(const std::string& text);
  /// The usual text.
  std::string summary_text() const;

  const RunSpec spec;
  const WorkerOptions worker_options;
  const std::string out;  ///< the folder for saved failures, if any
  Report report;
  Head head;  ///< with which `start` starts the report
  Summary summary;
  std::unique_ptr<Workers> workers;
  std::vector<std::size_t> used;  ///< the indices of the backends that can run

 private:
  std::filesystem::path journal_path_;
  bool resume_;
  std::unique_ptr<Journal> journal_;
};

}  // namespace opdiff
