// A plug-in that passes everything to a built-in backend, but goes wrong on `neg` of 1,027
// elements.

#include <unistd.h>

#include <cstdlib>

#include "backend/pool.hpp"

namespace opdiff {
namespace {

class Faulty : public Backend {
 public:
  explicit Faulty(const BackendOptions& options)
      : inner_(pool_.get(options.settings.at("inner"))), fault_(options.settings.at("fault")) {}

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
  void copy(Buffer& from, Buffer& to) override { inner_.copy(from, to); }
  bool healthy() override { return !spoilt_ && inner_.healthy(); }

  Compiled compile(const Program& given) override {
    Program program = given;
    if (program.graph.nodes()[0].name() == "neg" && program.graph.type(0).shape == Shape{1027}) {
      if (fault_ == "crash") std::abort();
      if (fault_ == "hang") pause();
      if (fault_ == "decline") return Declined{"it was told to"};
      if (fault_ == "shift" && given.inputs[0].layout.is_dense())
        program.inputs[0].layout.strides = {0};
      if (fault_ == "wild") program.inputs[0].layout.offset += std::int64_t{1} << 40;
      spoilt_ = spoilt_ || fault_ == "sticky";
    }
    if (spoilt_) throw std::runtime_error("an illegal address");
    return inner_.compile(program);
  }

 private:
  Pool pool_;
  Backend& inner_;
  std::string fault_;
  bool spoilt_ = false;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{
      .name = "faulty",
      .make = opdiff::make_backend<opdiff::Faulty>,
      .settings = {{"inner", {"cpu", "opencl", "cuda"}},
                   {"fault", {"shift", "crash", "hang", "decline", "sticky", "wild"}}}};
  return &plugin;
}
