// A plug-in that runs the cpu backend, and then spoils part of its first output if that is f32.

#include "backend/pool.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

class Spoiler : public Executable {
 public:
  Spoiler(std::unique_ptr<Executable> inner, Argument output, std::string fault)
      : inner_(std::move(inner)), output_(std::move(output)), fault_(std::move(fault)) {}

  void run(std::span<Buffer* const> buffers) override {
    inner_->run(buffers);
    auto* data = reinterpret_cast<float*>(HostBackend::memory(*buffers[output_.buffer]).data());
    const Layout& layout = output_.layout;
    const std::int64_t count = element_count(layout.shape);
    const std::int64_t columns = layout.shape.empty() ? 1 : layout.shape.back();
    for (std::int64_t i = fault_ == "one" ? count * 2 / 3 : 0; i < count; ++i) {
      float& x = data[layout.position(i)];
      if (fault_ == "drift") x *= 1 + 0x1p-23F;
      if (fault_ == "tail" && i % columns >= columns / 8 * 8) x *= 1.001F;
      if (fault_ == "one") {
        x += 1;
        return;
      }
    }
  }

 private:
  std::unique_ptr<Executable> inner_;
  Argument output_;
  std::string fault_;
};

class Blemish : public HostBackend {
 public:
  explicit Blemish(const BackendOptions& options)
      : inner_(pool_.get("cpu")), fault_(options.settings.at("fault")) {}

  Description describe() const override { return inner_.describe(); }

  Compiled compile(const Program& program) override {
    if (fault_ == "decline") return Declined{"it was told to"};
    Compiled compiled = inner_.compile(program);
    if (std::holds_alternative<Declined>(compiled) ||
        program.graph.type(program.graph.outputs()[0]).dtype != DType::f32) {
      return compiled;
    }
    return std::make_unique<Spoiler>(std::move(std::get<0>(compiled)), program.outputs[0], fault_);
  }

 private:
  Pool pool_;
  Backend& inner_;
  std::string fault_;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{
      .name = "blemish",
      .make = opdiff::make_backend<opdiff::Blemish>,
      .settings = {{"fault", {"none", "tail", "one", "drift", "decline"}}}};
  return &plugin;
}
