#pragma once

// The interpreter in which a backend runs. It is a process of its own, since PyTorch brings
// another protobuf and another OpenMP than the runner's. python/opdiff/backends/serve.py is its
// end.

#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "platform/descriptor.hpp"

namespace opdiff::python {

using Json = nlohmann::json;

/// Memory that both processes see.
class Arena {
 public:
  Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  int descriptor() const { return *file_; }
  std::byte* at(std::size_t offset) const { return base_ + offset; }
  /// Gives the offset of that many bytes.
  std::size_t take(std::size_t bytes);
  void release(std::size_t offset);

 private:
  Descriptor file_;
  std::byte* base_ = nullptr;
  std::map<std::size_t, std::size_t> taken_;  ///< the size at each offset
};

class Interpreter {
 public:
  /// Throws `Unavailable` if it cannot be started.
  Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  /// Sends a request, and waits for the answer. If the interpreter dies of a signal, so does this
  /// process, so that it is a crash like any other backend's.
  Json ask(const Json& request);
  bool is_alive() const { return process_ != 0; }

  Arena arena;

 private:
  [[noreturn]] void follow_it();

  Descriptor socket_;
  int process_ = 0;
};

}  // namespace opdiff::python
