// The cpu backend, with a mishap on `neg` of 1,027 elements. It claims three devices, of which two
// are alike, and a clock by which each run takes 0.3 ms. It leaves notes in the current folder.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "backend/pool.hpp"
#include "opdiff/clock.hpp"

namespace opdiff {
namespace {

class Counted : public Executable {
 public:
  Counted(std::unique_ptr<Executable> inner, int& all_runs, bool wears_out)
      : inner_(std::move(inner)), all_runs_(all_runs), wears_out_(wears_out) {}

  void run(std::span<Buffer* const> buffers) override {
    ++all_runs_;
    inner_->run(buffers);
    if (wears_out_ && ++runs_ > 10) HostBackend::memory(*buffers.back())[0] = std::byte{1};
  }

 private:
  std::unique_ptr<Executable> inner_;
  int& all_runs_;
  bool wears_out_;
  int runs_ = 0;
};

class Mortal : public HostBackend, public DeviceClock {
 public:
  explicit Mortal(const BackendOptions& options)
      : fault_(options.settings.at("fault")), device_(options.device) {
    if (device_ > 2 || std::filesystem::exists("wedged")) throw Unavailable("the device is gone");
    std::ofstream("loaded", std::ios::app) << getpid() << '\n';
  }

  Description describe() const override {
    Description description = cpu_.describe();
    description.devices = {"card", "card", "other"};
    description.device = device_;
    if (const char* isa = std::getenv("MORTAL_ISA")) description.isa = isa;
    return description;
  }

  double seconds(int, const std::function<void()>& start_work) override {
    runs_ = 0;
    start_work();
    return runs_ * 3e-4;
  }

  Compiled compile(const Program& given) override {
    Program program = given;
    program.device = 0;
    std::ofstream("compiled", std::ios::app) << '\n';
    const bool is_due =
        program.graph.nodes()[0].name() == "neg" && program.graph.type(0).shape == Shape{1027};
    if (is_due) go_wrong(program);
    Compiled compiled = cpu_.compile(program);
    if (std::holds_alternative<Declined>(compiled)) return compiled;
    return std::make_unique<Counted>(std::move(std::get<0>(compiled)), runs_,
                                     is_due && fault_ == "wear");
  }

 private:
  void go_wrong(Program& program) const {
    if (fault_ == "wrong") program.inputs[0].layout.strides = {0};
    if (fault_ == "none" || fault_ == "wrong" || fault_ == "wear") return;
    // More than a pipe holds.
    for (int line = 0; line < 9000 && fault_ == "segfault"; ++line)
      std::printf("chatter %d\n", line);
    std::printf("last words\n");
    if (fault_ == "wedge") std::ofstream("wedged") << '\n';
    if (fault_ == "segfault") std::raise(SIGSEGV);
    if (fault_ == "abort" || fault_ == "wedge") std::abort();
    if (fault_ == "exit") std::exit(0);
    std::ofstream("waiting") << getpid() << '\n';
    for (int i = 0; i < 10'000 && !std::filesystem::exists("go"); ++i) usleep(10'000);
  }

  Pool pool_;
  Backend& cpu_ = pool_.get("cpu");
  std::string fault_;
  int device_;
  int runs_ = 0;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{
      .name = "mortal",
      .make = opdiff::make_backend<opdiff::Mortal>,
      .settings = {
          {"fault", {"none", "wrong", "wear", "segfault", "abort", "exit", "wait", "wedge"}}}};
  return &plugin;
}
