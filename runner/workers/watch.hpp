#pragma once

#include <atomic>
#include <functional>
#include <thread>

namespace opdiff {

/// Looks ten times a second whether opdiff is at its own work, and shows the progress of any that
/// takes long.
class Watch {
 public:
  /// `credit` gets each stretch of such work, in seconds, on another thread.
  explicit Watch(std::function<void(double)> credit = {});

  /// The work that follows is for another result.
  void restart() { seconds_ = 0; }

 private:
  std::atomic<double> seconds_ = 0;
  std::jthread thread_;
};

}  // namespace opdiff
