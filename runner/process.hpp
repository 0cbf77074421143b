#pragma once

// Worker processes. They are started with exec: a forked child hangs once oneDNN or PoCL has run.

#include <optional>
#include <string>
#include <vector>

namespace opdiff {

/// Whole messages over a socket, which it owns.
class Channel {
 public:
  /// Where a worker finds its end.
  static constexpr int worker_descriptor = 3;

  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int descriptor() const { return descriptor_; }
  /// If the other end is gone, the next `receive` says so.
  void send(const std::string& message) const;
  /// Waits for a message. Nothing if the other end is gone.
  std::optional<std::string> receive() const;

 private:
  int descriptor_;
};

/// This program again, with `--worker` before `arguments`. It does not outlive this object.
class WorkerProcess {
 public:
  explicit WorkerProcess(const std::vector<std::string>& arguments);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  const Channel& channel() const { return channel_; }
  /// Once its channel has closed: how it ended, such as "signal 11 (Segmentation fault)".
  std::string ending();

 private:
  int process_ = 0;
  Channel channel_;
};

}  // namespace opdiff
