#pragma once

// Hands jobs to worker processes. A crash or a hang costs one job on one backend.

#include "runner/job.hpp"
#include "runner/messages.hpp"

namespace opdiff {

class Workers {
 public:
  /// Gets each job once all its backends have answered, in no fixed order.
  using Listener = std::function<void(const Job&, const Replies&)>;

  virtual ~Workers() = default;

  /// Waits until they are loaded. Throws `Error` for a bad name or file, and `Unavailable` if the
  /// worker dies of it.
  virtual const std::vector<BackendInfo>& backends() = 0;

  /// Returns when all jobs are done, or soon after Ctrl-C.
  virtual void run(const Service& service, const JobSource& jobs, const Listener& listener) = 0;

  /// Runs one job, and waits for it. There is no reply after Ctrl-C.
  Replies ask(const Service& service, Job job);
};

/// Processes, of which the first loads the backends while the caller goes on. With --in-process,
/// this process itself.
std::unique_ptr<Workers> start_workers(const Options& options);

}  // namespace opdiff
