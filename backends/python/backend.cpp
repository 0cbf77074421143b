// Any backend that is written in Python. The setting "script" names its file or its module.

#include "backends/python/program.hpp"
#include "contract/contracts.hpp"

namespace opdiff::python {
namespace {

using Shared = std::shared_ptr<Interpreter>;

struct SharedBuffer : Buffer {
  SharedBuffer(Shared python, std::size_t bytes)
      : interpreter(std::move(python)), offset(interpreter->arena.take(bytes)), size(bytes) {}
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer() override { interpreter->arena.release(offset); }

  Shared interpreter;
  std::size_t offset;
  std::size_t size;
};

std::byte* memory_of(Buffer& buffer) {
  const auto& shared = dynamic_cast<SharedBuffer&>(buffer);
  return shared.interpreter->arena.at(shared.offset);
}

Json unless_raised(Json answer) {
  if (answer.contains("error")) throw std::runtime_error(answer["error"].get<std::string>());
  return answer;
}

/// It holds a handle. The interpreter forgets those that no executable holds, at the next compile.
class PythonExecutable : public Executable {
 public:
  PythonExecutable(Shared interpreter, std::shared_ptr<std::vector<int>> unused, const Json& answer)
      : interpreter_(std::move(interpreter)),
        unused_(std::move(unused)),
        handle_(answer["handle"]),
        library_(answer["library"]) {}
  PythonExecutable(const PythonExecutable&) = delete;
  PythonExecutable& operator=(const PythonExecutable&) = delete;
  ~PythonExecutable() override { unused_->push_back(handle_); }

  void run(std::span<Buffer* const> buffers) override {
    Json places = Json::array();
    for (Buffer* buffer : buffers) {
      const auto& shared = dynamic_cast<SharedBuffer&>(*buffer);
      places.push_back({shared.offset, shared.size});
    }
    unless_raised(interpreter_->ask({{"run", handle_}, {"buffers", places}}));
  }
  std::string library() const override { return library_; }

 private:
  Shared interpreter_;
  std::shared_ptr<std::vector<int>> unused_;
  int handle_;
  std::string library_;
};

class PythonBackend : public Backend {
 public:
  explicit PythonBackend(const BackendOptions& options) {
    Json answer;
    try {
      answer = interpreter_->ask({{"open", options.settings}, {"device", options.device}});
    } catch (const std::runtime_error& error) {
      throw Unavailable(error.what());
    }
    if (answer.contains("unavailable")) throw Unavailable(answer["unavailable"].get<std::string>());
    if (answer.contains("error")) throw Error(answer["error"].get<std::string>());
    Pool pool;
    description_ = {.version = answer["version"],
                    .isa = answer["isa"],
                    .devices = answer["devices"],
                    .contract = chosen_contract(answer["contract"], {}, pool),
                    .is_exclusive = answer["is_exclusive"]};
    if (options.device < std::ssize(description_.devices)) description_.device = options.device;
  }

  Description describe() const override { return description_; }
  std::unique_ptr<Buffer> allocate(int, std::size_t bytes) override {
    return std::make_unique<SharedBuffer>(interpreter_, bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, memory_of(to) + offset);
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    std::copy_n(memory_of(from) + offset, bytes.size(), bytes.data());
  }
  bool healthy() override { return interpreter_->is_alive(); }

  Compiled compile(const Program& program) override {
    const Json answer = unless_raised(interpreter_->ask(
        {{"compile", program_json(program)}, {"forget", std::exchange(*unused_, {})}}));
    if (answer.contains("declined")) return Declined{answer["declined"]};
    return std::make_unique<PythonExecutable>(interpreter_, unused_, answer);
  }

 private:
  Shared interpreter_ = std::make_shared<Interpreter>();
  std::shared_ptr<std::vector<int>> unused_ = std::make_shared<std::vector<int>>();
  Description description_;
};

}  // namespace
}  // namespace opdiff::python

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "python",
                                     .make = opdiff::make_backend<opdiff::python::PythonBackend>};
  return &plugin;
}
