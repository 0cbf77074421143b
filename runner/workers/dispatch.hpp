#pragma once

// Hands jobs to worker processes. A crash or a hang costs one job on one backend.

#include "backend/pool.hpp"
#include "runner/workers/job.hpp"

namespace opdiff {

struct WorkerOptions {
  int jobs = 1;
  double timeout = 0;
  bool in_process = false;
  bool quiet = false;  ///< their output is kept for messages, but not passed on
};

class Workers {
 public:
  virtual ~Workers() = default;

  /// Waits until they are loaded. Throws `Error` for a bad name or file, and `Unavailable` if the
  /// worker dies of it.
  virtual const std::vector<BackendInfo>& backends() = 0;

  /// Returns when all jobs are done, or soon after Ctrl-C.
  virtual void run(const Service& service, const std::string& setup, const JobSource& jobs,
                   const Listener& listener) = 0;
};

/// Processes, of which the first loads the backends while the caller goes on. With --in-process,
/// this process itself. `options` must outlive them.
std::unique_ptr<Workers> start_workers(const BackendChoice& choice, const WorkerOptions& options);

// The process that loads the backends and does jobs on them.

/// A pool with the plug-ins and settings of the command line.
Pool pool_for(const BackendChoice& choice);

/// Says hello, and then answers jobs until the runner goes away.
[[noreturn]] void serve(std::span<const Service* const> services);

/// Does jobs in this process, where a debugger sees them. Nothing is survived or timed.
std::unique_ptr<Workers> work_in_process(const BackendChoice& choice);

}  // namespace opdiff
