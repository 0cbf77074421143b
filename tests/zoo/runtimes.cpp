#include "tests/zoo/runtimes.hpp"

#include <utility>

namespace opdiff::zoo {
namespace {

class TwoDevices : public Backend {
 public:
  TwoDevices(const Specimen& specimen, std::optional<QueueFault> fault)
      : host_(host_backend(specimen, false)), fault_(fault) {}

  Description describe() const override {
    return {.devices = {"first", "second"}, .peer = Description::Peer{1, "two devices"}};
  }

  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    current_ = device;
    return std::make_unique<Memory>(device, host_->allocate(0, bytes));
  }

  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    host_->write(settled(to), offset, bytes);
  }

  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    host_->read(settled(from), offset, bytes);
  }

  void copy(Buffer& from, Buffer& to) override {
    const Memory& source = dynamic_cast<Memory&>(from);
    const Memory& target = dynamic_cast<Memory&>(to);
    current_ = source.device;
    const int queue = fault_ == QueueFault::copy_skips_producer ? target.device : source.device;
    queues_[queue].emplace_back([from = source.bytes, to = target.bytes] {
      std::ranges::copy(HostBackend::memory(*from), HostBackend::memory(*to).begin());
    });
    if (queue != target.device && fault_ != QueueFault::consumer_skips_copy) {
      const std::size_t event = queues_[queue].size();
      queues_[target.device].emplace_back([this, queue, event] { finish(queue, event); });
    }
  }

  Compiled compile(const Program& program) override {
    Compiled compiled = host_->compile(program);
    if (std::holds_alternative<Declined>(compiled)) return compiled;
    return std::make_unique<Queued>(*this, program.device, std::move(std::get<0>(compiled)));
  }

 private:
  /// Queued work shares the bytes, since it may outlive the buffer.
  struct Memory : Buffer {
    Memory(int device, std::shared_ptr<Buffer> bytes) : device(device), bytes(std::move(bytes)) {}
    int device;
    std::shared_ptr<Buffer> bytes;
  };

  class Queued : public Executable {
   public:
    Queued(TwoDevices& backend, int device, std::shared_ptr<Executable> kernel)
        : backend_(backend), device_(device), kernel_(std::move(kernel)) {}

    void run(std::span<Buffer* const> buffers) override {
      if (backend_.fault_ != QueueFault::current_device) backend_.current_ = device_;
      std::vector<std::shared_ptr<Buffer>> held;
      for (Buffer* buffer : buffers) held.push_back(dynamic_cast<Memory&>(*buffer).bytes);
      backend_.queues_[backend_.current_].emplace_back([kernel = kernel_, held] {
        std::vector<Buffer*> arguments;
        for (const auto& buffer : held) arguments.push_back(buffer.get());
        kernel->run(arguments);
      });
    }

    std::string library() const override { return kernel_->library(); }

   private:
    TwoDevices& backend_;
    int device_;
    std::shared_ptr<Executable> kernel_;
  };

  /// Runs a queue to its end, or up to an event in it.
  void finish(int device, std::size_t until = SIZE_MAX) {
    for (std::size_t& next = done_[device]; next < std::min(until, queues_[device].size());) {
      std::exchange(queues_[device][next++], nullptr)();
    }
  }

  Buffer& settled(Buffer& buffer) {
    const Memory& memory = dynamic_cast<Memory&>(buffer);
    finish(current_ = memory.device);
    return *memory.bytes;
  }

  std::unique_ptr<Backend> host_;
  std::optional<QueueFault> fault_;
  std::array<std::vector<std::function<void()>>, 2> queues_;
  std::array<std::size_t, 2> done_{};
  int current_ = 0;
};

class Caching : public HostBackend {
 public:
  Caching(const Specimen& specimen, std::string omitted)
      : host_(host_backend(specimen, false)), omitted_(std::move(omitted)) {}

  Description describe() const override { return host_->describe(); }

  Compiled compile(const Program& program) override {
    Compiled fresh = host_->compile(program);
    const auto* executable = std::get_if<0>(&fresh);
    if (executable == nullptr || (*executable)->library() != own_library) return fresh;
    return host_->compile(cache_.try_emplace(key_of(program), program).first->second);
  }

 private:
  using Key = std::pair<Attributes::Map, std::vector<Shape>>;

  Key key_of(const Program& program) const {
    Key key{program.graph.nodes()[0].attributes.entries(), {}};
    key.first.erase(omitted_);
    if (omitted_ != "dtype")
      key.second.push_back({static_cast<Index>(program.graph.type(0).dtype)});
    for (const auto* arguments : {&program.inputs, &program.outputs}) {
      for (const auto& [layout, buffer] : *arguments) {
        key.second.push_back(layout.shape);
        key.second.push_back({layout.offset, static_cast<Index>(buffer)});
        if (omitted_ != "strides") key.second.push_back(layout.strides);
      }
    }
    return key;
  }

  std::unique_ptr<Backend> host_;
  std::string omitted_;
  std::map<Key, Program> cache_;
};

}  // namespace

Traits two_devices(QueueFault fault) {
  return {.backend = [fault](const Specimen& specimen, bool faulty) {
    return std::make_unique<TwoDevices>(specimen, faulty ? std::optional(fault) : std::nullopt);
  }};
}

Traits cached_without(const std::string& omitted) {
  return {.backend = [omitted](const Specimen& specimen, bool faulty) {
    return std::make_unique<Caching>(specimen, faulty ? omitted : "");
  }};
}

}  // namespace opdiff::zoo
