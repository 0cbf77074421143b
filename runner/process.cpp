#include "runner/process.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <system_error>

namespace opdiff {
namespace {

/// Repeats `step(bytes done)` until `size` bytes have moved. False if the socket closes first.
template <class Step>
bool transfer(std::size_t size, Step step) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = step(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(moved, 0);
  }
  return true;
}

/// Gives our end of the socket.
int spawn(std::vector<std::string> arguments, int& process) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start a worker");
  }
  const Channel theirs(ends[1]);
  arguments.insert(arguments.begin(),
                   {std::filesystem::read_symlink("/proc/self/exe"), "--worker"});
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], Channel::worker_descriptor);
  const int error = posix_spawn(&process, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return ends[0];
  close(ends[0]);
  throw std::system_error(error, std::generic_category(), "cannot start a worker");
}

}  // namespace

Channel::~Channel() { close(descriptor_); }

void Channel::send(const std::string& message) const {
  const std::size_t size = message.size();
  const std::string framed =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + message;
  transfer(framed.size(), [&](std::size_t done) {
    return ::send(descriptor_, &framed[done], framed.size() - done, MSG_NOSIGNAL);
  });
}

std::optional<std::string> Channel::receive() const {
  const auto fill = [&](char* to, std::size_t size) {
    return transfer(size,
                    [&](std::size_t done) { return recv(descriptor_, to + done, size - done, 0); });
  };
  std::size_t size = 0;
  if (!fill(reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  return fill(message.data(), size) ? std::optional(std::move(message)) : std::nullopt;
}

WorkerProcess::WorkerProcess(const std::vector<std::string>& arguments)
    : channel_(spawn(arguments, process_)) {}

WorkerProcess::~WorkerProcess() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

std::string WorkerProcess::ending() {
  int status = 0;
  waitpid(process_, &status, 0);
  process_ = 0;
  if (!WIFSIGNALED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace opdiff
