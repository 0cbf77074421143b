#include "execute/timing.hpp"

#include <fmt/format.h>

#include <chrono>

#include "execute/attempt.hpp"
#include "opdiff/clock.hpp"

namespace opdiff {
namespace {

constexpr int least_warm_up = 3;
constexpr double warm_up_seconds = 0.01;
/// A repeat has as many runs as fill this, so that the clock's step and the wait count for little.
constexpr double repeat_seconds = 0.001;
constexpr std::int64_t most_runs = 1000;
constexpr std::size_t least_repeats = 5;
constexpr std::size_t most_timings = 21;
constexpr double seconds_for_repeats = 1;

struct Samples : Timing {
  /// The least, the three quartiles and the most.
  std::array<double, 5> quantiles{};

  Timing summary() const {
    const auto [least, lower, middle, upper, most] = quantiles;
    return {clock,    middle,  least,   most, middle > 0 ? (upper - lower) / middle : 0,
            programs, warm_up, repeats, runs};
  }
};

/// Runs its program many times where it is asked to run it once.
class TimedExecutable : public Executable {
 public:
  TimedExecutable(std::unique_ptr<Executable> inner, Backend& backend, int device, Samples& timing)
      : inner_(std::move(inner)), backend_(backend), device_(device), timing_(timing) {}

  void run(std::span<Buffer* const> buffers) override {
    std::int64_t warm_up = 0;
    double fastest = infinity;
    for (double spent = 0;
         warm_up < least_warm_up || (spent < warm_up_seconds && warm_up < most_runs); ++warm_up) {
      const double one = seconds_of(1, buffers);
      fastest = std::min(fastest, one);
      spent += one;
    }
    const auto runs = static_cast<std::int64_t>(
        std::clamp(std::ceil(repeat_seconds / fastest), 1.0, double{most_runs}));
    std::vector<double> samples;
    for (double spent = 0; samples.size() < least_repeats ||
                           (spent < seconds_for_repeats && samples.size() < most_timings);) {
      const double all = seconds_of(runs, buffers);
      samples.push_back(all / static_cast<double>(runs));
      spent += all;
    }
    std::ranges::sort(samples);
    for (std::size_t q = 0; q < timing_.quantiles.size(); ++q)
      timing_.quantiles[q] += samples[((q * (samples.size() - 1)) + 2) / 4];
    const auto keep_least = [is_first = timing_.programs++ == 0](auto& least, std::int64_t own) {
      least = is_first ? own : std::min(least, own);
    };
    keep_least(timing_.warm_up, warm_up);
    keep_least(timing_.repeats, std::ssize(samples));
    keep_least(timing_.runs, runs);
  }

  std::string library() const override { return inner_->library(); }
  std::map<std::string, std::string> artifacts() const override { return inner_->artifacts(); }

 private:
  double seconds_of(std::int64_t runs, std::span<Buffer* const> buffers) {
    const auto start_work = [&] {
      for (std::int64_t i = 0; i < runs; ++i) inner_->run(buffers);
    };
    auto* clock = dynamic_cast<DeviceClock*>(&backend_);
    timing_.clock = clock != nullptr ? "device" : "host";
    if (clock != nullptr) return clock->seconds(device_, start_work);
    const auto start = std::chrono::steady_clock::now();
    start_work();
    // A read waits for the work. Every buffer starts with a guard band.
    std::byte first{};
    backend_.read(*buffers.back(), 0, {&first, 1});
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::unique_ptr<Executable> inner_;
  Backend& backend_;
  int device_;
  Samples& timing_;
};

/// Stands before a backend, so that the route which a trial takes is the one that is timed.
class TimedBackend : public Backend {
 public:
  explicit TimedBackend(Backend& inner) : inner_(inner) {}

  Timing timing() const { return timing_.summary(); }

  Compiled compile(const Program& program) override {
    Compiled compiled = inner_.compile(program);
    auto* executable = std::get_if<std::unique_ptr<Executable>>(&compiled);
    if (executable == nullptr) return compiled;
    return std::make_unique<TimedExecutable>(std::move(*executable), inner_, program.device,
                                             timing_);
  }

  void clear_caches() override { inner_.clear_caches(); }
  bool healthy() override { return inner_.healthy(); }
  Description describe() const override { return inner_.describe(); }
  std::optional<std::size_t> free_memory(int device) override { return inner_.free_memory(device); }
  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return inner_.allocate(device, bytes);
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    inner_.read(from, offset, bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    inner_.write(to, offset, bytes);
  }

 private:
  Backend& inner_;
  Samples timing_;
};

std::string obstacle(const Trial& trial, const Result& result) {
  if (result.status == Status::partial) return "some of its nodes were skipped";
  if (result.status != Status::pass) return "it did not pass";
  if (std::ranges::any_of(trial.outputs, [](const Placement& p) { return p.shares.has_value(); }))
    return "it overwrites its input, so no two runs would do the same";
  return "";
}

}  // namespace

Measurement measure(Reference& reference, const TestedBackend& tested) {
  Measurement made{check(reference, tested)};
  made.untimed = obstacle(reference.trial(), made.result);
  if (!made.untimed.empty()) return made;

  Trial trial = reference.trial();
  trial.runs = 1;
  for (Placement& input : trial.inputs) input.remote = false;
  TimedBackend backend(*tested.backend);
  TestedBackend timed = tested;
  timed.backend = &backend;
  if (trial.threads > 0) tested.backend->set_threads(trial.threads);
  Reference once(trial);
  Result after = run_trial(trial, once, timed, Effort::outputs_only);
  if (trial.threads > 0) tested.backend->set_threads(0);

  if (after.status == Status::fail) {
    after.message = "It is right when it runs once. After the timed runs:\n" + after.message;
    return {std::move(after), std::nullopt, "it did not pass"};
  }
  if (after.status == Status::skip || after.status == Status::known) {
    made.untimed = fmt::format("its timed runs were {}", to_string(after.status));
  } else {
    made.timing = backend.timing();
  }
  return made;
}

}  // namespace opdiff
