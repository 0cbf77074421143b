// A backend with neg, floor and add, which is wrong for chosen inputs.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "opdiff/backend.hpp"

namespace opdiff {
namespace {

class Kernel : public Executable {
 public:
  Kernel(Program program, std::string fault)
      : program_(std::move(program)), fault_(std::move(fault)) {}

  void run(std::span<Buffer* const> buffers) override {
    const DType dtype = program_.graph.type(0).dtype;
    const auto at = [&](const Argument& argument) {
      return &HostBackend::memory(
          *buffers[argument.buffer])[argument.layout.offset * size_of(dtype)];
    };
    const std::int64_t count = element_count(program_.graph.type(0).shape);
    const std::byte* x = at(program_.inputs.front());
    std::byte* y = at(program_.outputs[0]);
    if (dtype == DType::f32 && op() != "add")
      return unary(reinterpret_cast<const std::uint32_t*>(x), reinterpret_cast<std::uint32_t*>(y),
                   count);
    const std::byte* other = at(program_.inputs.back());
    for (std::int64_t i = 0, size = size_of(dtype); i < count * size; i += size) {
      const double a = decode(dtype, x + i);
      const double b = decode(dtype, other + i);
      const double right = op() == "add" ? a + b : op() == "neg" ? -a : std::floor(a);
      encode(dtype, fault_ == "one" && a == 1.5 && (op() != "add" || b == 2) ? 7 : right, y + i);
    }
  }

 private:
  const std::string& op() const { return program_.graph.nodes()[0].name(); }

  void unary(const std::uint32_t* x, std::uint32_t* y, std::int64_t count) const {
    const std::uint32_t before = y[count / 2];
    if (op() == "neg") {
      for (std::int64_t i = 0; i < count; ++i) y[i] = x[i] ^ 0x80000000;
    } else {
      for (std::int64_t i = 0; i < count; ++i)
        y[i] = std::bit_cast<std::uint32_t>(std::floor(std::bit_cast<float>(x[i])));
    }
    const auto spoil = [&](std::uint32_t first, std::uint32_t last, std::uint32_t step) {
      for (std::int64_t i = 0; i < count && x[0] <= last && x[count - 1] >= first; ++i) {
        if (x[i] >= first && x[i] <= last && x[i] % step == 0) y[i] += 3;
      }
    };
    if (fault_ == "one") spoil(0x3e490fdb, 0x3e490fdb, 1);
    if (fault_ == "large") spoil(0x4c001234, 0x4c001234, 1);
    if (fault_ == "idle") std::copy_n(x, count, y);
    if (fault_ == "stretch") spoil(0x3f7ffff0, 0x3f80000f, 1);
    if (fault_ == "scattered") spoil(0, 0xffffffff, 2);
    if (fault_ == "payload") spoil(0x7fc00010, 0x7fc00011, 1);
    if (fault_ == "nan" && x[0] == 0x7fc00000) y[5] = 0;
    if (fault_ == "unwritten" && x[0] == 0x7fc10000) y[count / 2] = before;
    if (fault_ == "overrun") y[count] = 0;
    if (fault_ == "crash" && x[0] == 0x3f800000) std::abort();
  }

  Program program_;
  std::string fault_;
};

class Planted : public HostBackend {
 public:
  explicit Planted(const BackendOptions& options) : settings_(options.settings) {}

  Description describe() const override {
    Description description{.version = "1.0"};
    description.contract.keeps_nan_payload = settings_.at("payload") == "kept";
    return description;
  }

  Compiled compile(const Program& program) override {
    const std::string& op = program.graph.nodes()[0].name();
    if (program.graph.nodes().size() > 1 || (op != "neg" && op != "floor" && op != "add"))
      return Declined{"it has only neg, floor and add"};
    return std::make_unique<Kernel>(program, settings_.at("fault"));
  }

 private:
  std::map<std::string, std::string> settings_;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{
      .name = "planted",
      .make = opdiff::make_backend<opdiff::Planted>,
      .settings = {{"fault",
                    {"none", "one", "large", "idle", "stretch", "scattered", "payload", "nan",
                     "unwritten", "overrun", "crash"}},
                   {"payload", {"free", "kept"}}}};
  return &plugin;
}
