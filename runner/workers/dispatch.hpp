#pragma once

// Hands jobs to worker processes. A crash or a hang costs one job on one backend.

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

}  // namespace opdiff
