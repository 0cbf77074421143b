#pragma once

// opdiff's own work: making inputs, and judging. Its time and its memory are never a backend's.

#include <atomic>
#include <functional>
#include <stdexcept>

namespace opdiff {

/// Own work could not be finished. That says nothing about the backend.
class Unjudged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What other threads, and signal handlers, may see and set.
struct OwnWorkState {
  std::atomic<int> depth;  ///< above 0 while it goes on
  std::atomic<std::size_t> tiles_done;
  std::atomic<std::size_t> tiles;  ///< of the trial at hand
  std::atomic<std::size_t> blocks_done;
  std::atomic<std::size_t> blocks;  ///< of the verdict at hand, or 0
  std::atomic<bool> is_given_up;
};

OwnWorkState& own_work_state();

/// Throws `Unjudged` if own work goes on that has been given up. Each long loop calls it.
void check_not_given_up();

[[noreturn]] void throw_out_of_memory(double bytes);

/// Runs `work`. If memory runs out, it throws `Unjudged`, which says that about `bytes` were
/// needed.
template <class Work>
auto as_own_work(double bytes, Work work) {
  struct Mark {
    Mark() { ++own_work_state().depth; }
    Mark(const Mark&) = delete;
    Mark& operator=(const Mark&) = delete;
    ~Mark() { --own_work_state().depth; }
  } const mark;
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(bytes);
  }
}

/// Calls `work` for each number below `end`, on as many cores as there is memory for,
/// at `bytes` each. Once a call gives false, it starts no more. All those before that one are made.
void on_all_cores(std::size_t end, double bytes, const std::function<bool(std::size_t)>& work);

}  // namespace opdiff
