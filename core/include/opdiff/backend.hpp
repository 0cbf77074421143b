#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "opdiff/contract.hpp"
#include "opdiff/graph.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// Memory on a device. Each backend has its own subclass.
class Buffer {
 public:
  virtual ~Buffer() = default;
};

/// Where an input or an output lies. Two that share a buffer have the same layout.
struct Argument {
  Layout layout;
  std::size_t buffer = 0;  ///< an index into the buffers that `Executable::run` gets
};

/// What a backend is asked to compile. Constants come in buffers, as other inputs do.
struct Program {
  Graph graph;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  int device = 0;
};

class Executable {
 public:
  virtual ~Executable() = default;

  /// Starts the work. It may return before the work is done.
  virtual void run(std::span<Buffer* const> buffers) = 0;
  /// For one that is compiled once for many sizes: takes the same ops at other sizes, for later
  /// runs. If it returns false, the program is compiled afresh.
  virtual bool resize(const Program& /*program*/) { return false; }
  /// The library or libraries that do the work, for the report.
  virtual std::string library() const { return {}; }
  /// Files to save if the result is wrong, by name: kernel source, build logs.
  virtual std::map<std::string, std::string> artifacts() const { return {}; }
};

/// Why a backend does not take a program.
struct Declined {
  std::string reason;
};

using Compiled = std::variant<std::unique_ptr<Executable>, Declined>;

struct Description {
  /// A second place where data can be made and then brought over with `Backend::copy`.
  struct Peer {
    int device = 0;    ///< may lie past `devices`, as a second stream does
    std::string note;  ///< what is crossed, for the report
  };

  std::string version;  ///< of the library under test
  std::string isa;      ///< the instruction set or architecture in use
  std::vector<std::string> devices = {"host"};
  int device = 0;  ///< the one that trials compute on
  std::optional<Peer> peer;
  Contract contract;
  /// Whether only one process can use the device. The runner then has one worker.
  bool is_exclusive = false;
};

/// One implementation under test. Only one thread uses it at a time. An exception fails the trial.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Description describe() const = 0;
  /// The memory is aligned to at least 64 bytes.
  virtual std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) = 0;
  /// Copies from the host, and is done when it returns.
  virtual void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) = 0;
  /// Copies to the host, after all work that was started on the buffer's device.
  virtual void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) = 0;
  /// Takes the graph with its layouts just as they are, or declines it.
  virtual Compiled compile(const Program& program) = 0;

  /// Copies a whole buffer to one on another device, after the work that was started on the
  /// first and before later work on the second. Needed only by a backend that has a peer.
  virtual void copy(Buffer& from, Buffer& to);
  /// Sets the threads of later programs, 0 for the default. False if there is no such setting.
  virtual bool set_threads(int count);
  /// The bytes that a device has free. Nothing if its buffers are host memory.
  virtual std::optional<std::size_t> free_memory(int device);
  /// False once an error has left the backend unusable in this process.
  virtual bool healthy();
  /// Forgets the kernels that earlier programs left in a cache, so that a verdict does not depend
  /// on what ran before. Called before a program is compiled, but not between a trial and its twin.
  /// Executables that exist must go on working.
  virtual void clear_caches();
};

/// A backend that computes in host memory: it needs only `describe` and `compile`.
class HostBackend : public Backend {
 public:
  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override;
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override;
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override;

  /// The memory of a buffer that `allocate` made.
  static std::span<std::byte> memory(Buffer& buffer);
};

/// Thrown by a backend's constructor if this machine cannot run it. The message says what lacks.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct BackendOptions {
  int device = 0;
  std::map<std::string, std::string> settings;  ///< complete: the user's, or else the defaults
};

/// For `Plugin::make`: constructs `B` from the options, if it takes them.
template <class B>
std::unique_ptr<Backend> make_backend([[maybe_unused]] const BackendOptions& options) {
  if constexpr (std::is_constructible_v<B, const BackendOptions&>) {
    return std::make_unique<B>(options);
  } else {
    return std::make_unique<B>();
  }
}

inline constexpr int plugin_interface = 3;

/// What a shared module exports, as `extern "C" const opdiff::Plugin* opdiff_plugin()`. That is
/// called once in a process, and may define ops and add cases. If that is all, `make` stays null.
struct Plugin {
  int interface = plugin_interface;
  std::string name;
  std::unique_ptr<Backend> (*make)(const BackendOptions&) = nullptr;
  /// The values that each setting takes. The first is its default.
  std::map<std::string, std::vector<std::string>> settings;
};

}  // namespace opdiff
#pragma GCC visibility pop

extern "C" [[gnu::visibility("default")]] const opdiff::Plugin* opdiff_plugin();
