// A plug-in that passes programs on to a built-in backend, and has `abs` write far from any buffer.
// On a GPU that spoils the context, and the run must go on in a new worker.

#include "backend/pool.hpp"

namespace opdiff {
namespace {

class Stray : public Backend {
 public:
  explicit Stray(const BackendOptions& options) : inner_(pool_.get(options.settings.at("on"))) {}

  Description describe() const override { return inner_.describe(); }
  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return inner_.allocate(device, bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    inner_.write(to, offset, bytes);
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    inner_.read(from, offset, bytes);
  }
  bool healthy() override { return inner_.healthy(); }

  Compiled compile(const Program& program) override {
    Program moved = program;
    if (program.graph.nodes()[0].name() == "abs")
      moved.outputs[0].layout.offset += std::int64_t{1} << 44;
    return inner_.compile(moved);
  }

 private:
  Pool pool_;
  Backend& inner_;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "stray",
                                     .make = opdiff::make_backend<opdiff::Stray>,
                                     .settings = {{"on", {"cuda", "cpu"}}}};
  return &plugin;
}
