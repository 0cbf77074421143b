#include "backends/python/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "backend/pool.hpp"

namespace opdiff::python {
namespace {

/// Of addresses. Only pages that are touched take memory.
constexpr std::size_t arena_bytes = std::size_t{64} << 30;
constexpr std::size_t page = 4096;
constexpr std::size_t largest_kept = std::size_t{64} << 20;

std::string interpreter_path() {
  if (const char* chosen = std::getenv("OPDIFF_PYTHON")) return chosen;
#ifdef OPDIFF_INTERPRETER
  return OPDIFF_INTERPRETER;
#else
  return "python3";
#endif
}

[[noreturn]] void lacks(const std::string& what, int error) {
  throw Unavailable(what + ": " + std::strerror(error));
}

}  // namespace

Arena::Arena() : file_(memfd_create("opdiff-buffers", MFD_CLOEXEC)) {
  if (!file_ || ftruncate(*file_, arena_bytes) != 0) lacks("it has no shared memory", errno);
  void* base = mmap(nullptr, arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *file_, 0);
  if (base == MAP_FAILED) lacks("it has no shared memory", errno);
  base_ = static_cast<std::byte*>(base);
}

Arena::~Arena() { munmap(base_, arena_bytes); }

std::size_t Arena::take(std::size_t bytes) {
  const std::size_t size = (bytes / page + 1) * page;
  std::size_t start = 0;
  for (const auto& [offset, length] : taken_) {
    if (offset - start >= size) break;
    start = offset + length;
  }
  if (start + size > arena_bytes) throw std::bad_alloc();
  taken_[start] = size;
  return start;
}

void Arena::release(std::size_t offset) {
  if (offset + taken_.at(offset) > largest_kept) madvise(at(offset), taken_[offset], MADV_REMOVE);
  taken_.erase(offset);
}

Interpreter::Interpreter() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    lacks("it has no socket", errno);
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  // In a build tree, the package lies beside the modules' folder.
  std::vector<std::string> words{
      interpreter_path(),
      "-c",
      "import sys; sys.path[0] = sys.argv[1]; from opdiff.backends.serve import main; main()",
      module_folder().parent_path() / "python",
      std::to_string(*theirs),
      std::to_string(arena.descriptor())};
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Onto itself, that only keeps a descriptor open.
  for (const int kept : {*theirs, arena.descriptor()})
    posix_spawn_file_actions_adddup2(&actions, kept, kept);
  const int error = posix_spawnp(&process_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    lacks("it cannot start " + words[0] + ", and OPDIFF_PYTHON may name another", error);
}

Interpreter::~Interpreter() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

void Interpreter::follow_it() {
  int status = 0;
  if (process_ != 0) waitpid(std::exchange(process_, 0), &status, 0);
  if (WIFSIGNALED(status)) {
    std::signal(WTERMSIG(status), SIG_DFL);
    std::raise(WTERMSIG(status));
  }
  throw std::runtime_error("Python ended with exit status " + std::to_string(WEXITSTATUS(status)));
}

Json Interpreter::ask(const Json& request) {
  const std::string line = request.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  for (std::size_t done = 0; done < line.size();) {
    const ssize_t sent = send(*socket_, &line[done], line.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) follow_it();
    done += std::max<ssize_t>(sent, 0);
  }
  std::string answer;
  while (!answer.ends_with('\n')) {
    std::array<char, page> piece;
    const ssize_t got = recv(*socket_, piece.data(), piece.size(), 0);
    if (got == 0 || (got < 0 && errno != EINTR)) follow_it();
    answer.append(piece.data(), std::max<ssize_t>(got, 0));
  }
  return Json::parse(answer);
}

}  // namespace opdiff::python
