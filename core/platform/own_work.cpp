#include "platform/own_work.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <vector>

#include "platform/system.hpp"

namespace opdiff {

OwnWorkState& own_work_state() {
  static constinit OwnWorkState state;
  return state;
}

void check_not_given_up() {
  const OwnWorkState& state = own_work_state();
  if (state.is_given_up && state.depth > 0) throw Unjudged("It was interrupted.");
}

void throw_out_of_memory(double bytes) {
  throw Unjudged(
      fmt::format("opdiff ran out of memory, and not the backend: it needed about {:.0f} MiB.",
                  std::ceil(bytes * 0x1p-20)));
}

void on_all_cores(std::size_t end, double bytes, const std::function<bool(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t i = next++; i < end; i = next++) {
        if (!work(i)) next = end;
      }
    } catch (...) {
      next = end;
      throw;
    }
  };
  const double threads = std::min({static_cast<double>(usable_cores()), static_cast<double>(end),
                                   static_cast<double>(free_host_memory()) / bytes});
  std::vector<std::future<void>> helpers;
  // One that cannot be started is deferred, and then finds no work left.
  for (int count = 2; count <= threads; ++count)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace opdiff
