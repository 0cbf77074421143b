#include "runner/workers/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <ranges>
#include <system_error>

#include "backend/signature.hpp"
#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

// A worker's descriptors, after standard output and standard error.
constexpr int jobs_descriptor = 3;
constexpr int answers_descriptor = 4;
constexpr int call_descriptor = 5;

constexpr std::size_t piece_bytes = 1 << 16;
constexpr std::size_t tail_bytes = 2000;
constexpr int tail_lines = 20;

[[noreturn]] void cannot_start(int error) {
  throw std::system_error(error, std::generic_category(), "cannot start a worker");
}

struct Ends {
  Descriptor ours;
  Descriptor theirs;
};

Ends socket_ends() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) cannot_start(errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Ends pipe_ends() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot_start(errno);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// For `CallInProgress`.
Ends memory_ends() {
  Descriptor ours(memfd_create("opdiff-call", MFD_CLOEXEC));
  if (!ours || ftruncate(*ours, CallInProgress::room) != 0) cannot_start(errno);
  Descriptor theirs(fcntl(*ours, F_DUPFD_CLOEXEC, call_descriptor + 1));
  return {std::move(ours), std::move(theirs)};
}

/// The first line of `text` in which a library says why it gives up.
std::string assertion_in(const std::string& text) {
  for (const auto piece : std::views::split(text, '\n')) {
    const std::string line = lower_case({piece.begin(), piece.end()});
    for (const char* word : {"assert", "fatal", "check failed", "what():"}) {
      if (line.find(word) != std::string::npos)
        return std::string(piece.begin(), piece.end()).substr(0, tail_bytes);
    }
  }
  return "";
}

/// The worker gets `ends` as its descriptors from 1 on.
int spawn(const std::array<Ends, call_descriptor>& ends) {
  std::string program = own_executable();
  std::string flag = worker_flag;
  const std::array<char*, 3> argv{program.data(), flag.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(ends); ++i)
    posix_spawn_file_actions_adddup2(&actions, *ends[i].theirs, i + 1);
  // In a group of its own it does not get the terminal's Ctrl-C, and its children can be ended.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  int process = 0;
  const int error = posix_spawn(&process, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) cannot_start(error);
  return process;
}

}  // namespace

void Channel::send(const std::string& message, const Channel* bell) const {
  const std::size_t size = message.size();
  const std::string framed =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + message;
  for (std::size_t done = 0; done < framed.size();) {
    const ssize_t sent =
        ::send(*socket_, &framed[done], framed.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      done += sent;
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) return;
    if (bell != nullptr) bell->send("");
    pollfd room{*socket_, POLLOUT, 0};
    poll(&room, 1, -1);
  }
}

bool Channel::read(int flags) {
  buffer_.erase(0, std::exchange(taken_, 0));
  std::array<char, piece_bytes> piece;
  const ssize_t got = recv(*socket_, piece.data(), piece.size(), flags);
  if (got > 0) buffer_.append(piece.data(), got);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) closed_ = true;
  return got > 0;
}

std::optional<std::string> Channel::next() {
  std::size_t size = 0;
  if (buffer_.size() - taken_ < sizeof size) return std::nullopt;
  std::memcpy(&size, &buffer_[taken_], sizeof size);
  if (buffer_.size() - taken_ - sizeof size < size) return std::nullopt;
  taken_ += sizeof size + size;
  return buffer_.substr(taken_ - size, size);
}

std::optional<std::string> Channel::receive() {
  for (;; read(0)) {
    if (std::optional<std::string> message = next(); message || closed_) return message;
  }
}

std::vector<std::string> Channel::arrived() {
  std::vector<std::string> messages;
  while (read(MSG_DONTWAIT)) {
    while (std::optional<std::string> message = next()) messages.push_back(std::move(*message));
  }
  return messages;
}

Link link_to_runner() {
  end_before_parent();
  // The runner may have gone before that took effect.
  pollfd runner{jobs_descriptor, 0, 0};
  if (poll(&runner, 1, 0) != 0) std::_Exit(EXIT_FAILURE);
  // What a backend prints just before it crashes must not stay in a buffer.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int own : {jobs_descriptor, answers_descriptor}) fcntl(own, F_SETFD, FD_CLOEXEC);
  const Descriptor call(call_descriptor);
  void* note = mmap(nullptr, CallInProgress::room, PROT_WRITE, MAP_SHARED, *call, 0);
  if (note != MAP_FAILED) CallInProgress::note_in(static_cast<char*>(note));
  return {Channel(Descriptor(jobs_descriptor)), Channel(Descriptor(answers_descriptor))};
}

WorkerProcess::WorkerProcess() {
  std::array ends{pipe_ends(), pipe_ends(), socket_ends(), socket_ends(), memory_ends()};
  process_ = spawn(ends);
  call_ = std::move(ends[4].ours);
  outputs_ = {std::move(ends[0].ours), std::move(ends[1].ours)};
  link_ = {Channel(std::move(ends[2].ours)), Channel(std::move(ends[3].ours))};
}

WorkerProcess::~WorkerProcess() {
  if (process_ != 0) stop();
}

std::array<int, 3> WorkerProcess::descriptors() const {
  return {link_.jobs.descriptor(), *outputs_[0], *outputs_[1]};
}

void WorkerProcess::relay_output() {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    std::array<char, piece_bytes> piece;
    const ssize_t got = outputs_[i] ? ::read(*outputs_[i], piece.data(), piece.size()) : -1;
    if (got == 0) outputs_[i] = Descriptor();
    if (got <= 0) continue;
    std::FILE* own = i == 0 ? stdout : stderr;
    if (!muted_) std::fwrite(piece.data(), 1, got, own);
    std::fflush(own);
    tail_.append(piece.data(), got);
    // A backtrace may follow it, and its own lines may have those words too.
    if (assertion_.empty() || Clock::now() - spoke_ > std::chrono::seconds(5))
      assertion_ = assertion_in(tail_.substr(0, tail_.rfind('\n') + 1));
    spoke_ = Clock::now();
    tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
  }
}

bool WorkerProcess::has_ended() const {
  siginfo_t info{};
  waitid(P_PID, process_, &info, WEXITED | WNOHANG | WNOWAIT);
  return info.si_pid != 0 || link_.jobs.is_closed();
}

int WorkerProcess::stop() {
  kill(-process_, SIGKILL);
  kill(process_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(process_, 0), &status, 0);
  relay_output();
  return status;
}

std::string WorkerProcess::tail() const {
  const std::string text = tail_.substr(0, tail_.find_last_not_of(" \r\n") + 1);
  std::size_t start = text.size();
  for (int lines = 0; start > 0; --start) {
    if (text[start - 1] == '\n' && ++lines == tail_lines) break;
  }
  const bool is_lost = text.find(assertion_, start) == std::string::npos;
  return (is_lost ? assertion_ + "\n...\n" : "") + text.substr(start);
}

std::string WorkerProcess::call() const {
  std::array<char, CallInProgress::room + 1> text{};
  return pread(*call_, text.data(), CallInProgress::room, 0) > 0 ? text.data() : "";
}

std::string ending_text(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? ", as when memory runs out" : "");
}

}  // namespace opdiff
