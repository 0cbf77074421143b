#pragma once

// What all commands with workers share: shards, the journal, Ctrl-C, progress and the reports.

#include <chrono>

#include "runner/dispatch.hpp"
#include "runner/report.hpp"

namespace opdiff {

class Journal;

/// The jobs of a whole run, in all its shards.
struct Work {
  const Service& service;
  /// How many there are. Without it, they go on until --seconds have passed.
  std::optional<std::int64_t> count;
  const char* unit = "trials";  ///< for the progress line
  /// By default, jobs that have only their numbers, from 0 on. Keep it cheap: it also gives the
  /// jobs of other shards, and those that the journal has.
  JobSource jobs;
};

class Run {
 public:
  /// Gets each job of this shard once, also from the journal, and says whether something failed.
  using Listener = std::function<bool(const Job&, const Replies&)>;

  /// Checks the paths to write, and starts the first worker.
  explicit Run(const Options& options);
  ~Run();

  /// The first call to either waits for the backends, and prints what they are. It throws
  /// `Unavailable` if one that was named cannot run.
  const std::vector<BackendInfo>& infos();
  const std::vector<std::size_t>& used();

  /// Does this shard's jobs, until Ctrl-C or --seconds. Call it once.
  void work(const Work& work, const Listener& listener);
  /// How long the work has taken, with that before a --resume.
  double seconds() const;

  /// For more jobs, such as a shrinker's. Those are neither sharded nor journalled.
  Workers& workers() { return *workers_; }
  Report& report() { return report_; }

  /// Writes the reports with these keys in their head, has `print` print the summary, drops the
  /// journal unless the run was interrupted, and gives the exit code.
  ExitCode finish(const Json& summary, const std::function<void()>& print);

 private:
  using Clock = std::chrono::steady_clock;

  const Options& options_;
  Report report_;
  std::unique_ptr<Workers> workers_;
  std::unique_ptr<Journal> journal_;
  std::vector<std::size_t> used_;
  double seconds_ = 0;
  std::optional<Clock::time_point> working_since_;
};

}  // namespace opdiff
