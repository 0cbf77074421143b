#pragma once

// Worker processes. They are started with exec: a forked child hangs once oneDNN or PoCL has run.

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "platform/descriptor.hpp"

namespace opdiff {

/// Whole messages over a socket.
class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  int descriptor() const { return *socket_; }
  bool is_closed() const { return closed_; }

  /// If the socket is full, it sends an empty message on `bell` and waits.
  void send(const std::string& message, const Channel* bell = nullptr) const;
  /// Waits for a message. Nothing if the other end is gone.
  std::optional<std::string> receive();
  /// The messages that have come, without waiting.
  std::vector<std::string> arrived();

 private:
  bool read(int flags);
  std::optional<std::string> next();

  Descriptor socket_;
  std::string buffer_;
  std::size_t taken_ = 0;
  bool closed_ = false;
};

/// Each answer is sent at once, so that a crash loses none. The runner does not wait on `answers`,
/// which would cost two context switches each: it looks when `jobs` rings, and a few times a
/// second.
struct Link {
  Channel jobs;
  Channel answers;
};

/// In a worker: its ends. From now on the process ends with the runner.
Link link_to_runner();

inline constexpr const char* worker_flag = "--worker";

/// This program again, with that one argument. It does not outlive this object.
class WorkerProcess {
 public:
  WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  Link& link() { return link_; }
  /// Those on which to wait for it.
  std::array<int, 3> descriptors() const;
  /// Copies what it has printed to our own output.
  void relay_output();
  /// From now on, that is only kept for `tail`.
  void mute() { muted_ = true; }
  bool has_ended() const;

  /// Kills it, unless it has ended. Gives its status as `waitpid` does.
  int stop();
  /// The last lines that it printed, and before them a failed assertion, if that has scrolled away.
  std::string tail() const;
  /// The signature of the call that it is in, or that it ended in. Empty if none.
  std::string call() const;

 private:
  using Clock = std::chrono::steady_clock;

  int process_ = 0;
  Link link_;
  std::array<Descriptor, 2> outputs_;
  Descriptor call_;
  std::string tail_;
  std::string assertion_;
  Clock::time_point spoke_;
  bool muted_ = false;
};

/// Such as "signal 11 (Segmentation fault)".
std::string ending_text(int status);

}  // namespace opdiff
