#include "runner/workers/watch.hpp"

#include <chrono>
#include <cmath>
#include <condition_variable>
#include <utility>

#include "platform/own_work.hpp"
#include "runner/workers/interrupt.hpp"

namespace opdiff {
namespace {

void show_progress(double before, double seconds) {
  const double every = seconds < 30 ? 5 : 30;
  if (std::floor(seconds / every) == std::floor(before / every)) return;
  const OwnWorkState& state = own_work_state();
  const bool has_tiles = state.tiles > 1;
  const std::size_t done = has_tiles ? state.tiles_done : state.blocks_done;
  const std::size_t parts = has_tiles ? state.tiles : state.blocks;
  say(stderr, "still judging after {:.0f} s{}\n", seconds,
      parts > 0 ? fmt::format(": {} of {} parts", done, parts) : "");
}

}  // namespace

Watch::Watch(std::function<void(double)> credit)
    : thread_([this, credit = std::move(credit)](const std::stop_token& stop) {
        using Clock = std::chrono::steady_clock;
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        for (Clock::time_point last = Clock::now(); !stop.stop_requested();) {
          never.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
          const Clock::time_point before = std::exchange(last, Clock::now());
          if (own_work_state().depth == 0) continue;
          const double passed = std::chrono::duration<double>(last - before).count();
          if (credit) credit(passed);
          const double so_far = seconds_.fetch_add(passed);
          show_progress(so_far, so_far + passed);
        }
      }) {}

}  // namespace opdiff
