#pragma once

// Hands trials to worker processes. A crash or a hang costs one trial on one backend.

#include <chrono>
#include <deque>
#include <list>

#include "runner/messages.hpp"
#include "runner/process.hpp"
#include "runner/selection.hpp"

namespace opdiff {

class Dispatcher {
 public:
  /// Gets each answer as it comes, with the index of its entry and of its backend.
  using Listener = std::function<void(std::size_t entry, std::size_t backend, Answer answer)>;

  /// Starts the first worker, which loads the backends while the caller goes on.
  explicit Dispatcher(const Options& options);

  /// Waits for that worker. Throws `Error` for a bad name or file, and `Unavailable` if it dies.
  const std::vector<BackendInfo>& backends();

  void run(const std::vector<Entry>& entries, const std::vector<std::size_t>& backends,
           const Listener& listener);

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::size_t entry = 0;
    std::vector<std::size_t> backends;  ///< those that have yet to answer
  };
  /// Tasks of one case stay with one worker, which then has their graphs and kernels at hand.
  using Batch = std::deque<Task>;

  struct Slot {
    std::optional<WorkerProcess> process;
    bool greeted = false;
    bool busy = false;  ///< with the first task of its batch
    Batch batch;
    Clock::time_point deadline;
  };

  void start(Slot& slot);
  void greet(Slot& slot);
  void feed(Slot& slot, std::deque<Batch>& waiting, const std::vector<Entry>& entries);
  void attend(Slot& slot, bool has_spoken, const Listener& listener);
  void drain(std::deque<Batch> waiting, std::size_t jobs, const std::vector<Entry>& entries,
             const Listener& listener);
  Clock::time_point after(double seconds) const;

  const Options& options_;
  std::list<Slot> slots_;
  std::vector<BackendInfo> backends_;
};

}  // namespace opdiff
