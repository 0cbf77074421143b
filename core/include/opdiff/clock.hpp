#pragma once

#include <functional>

#pragma GCC visibility push(default)
namespace opdiff {

/// A second base class for a backend whose devices have clocks of their own. `runner bench` then
/// uses it in place of the host's.
class DeviceClock {
 public:
  virtual ~DeviceClock() = default;

  /// Calls `start_work`, waits for all that it started on `device`, and gives how long that took.
  virtual double seconds(int device, const std::function<void()>& start_work) = 0;
};

}  // namespace opdiff
#pragma GCC visibility pop
