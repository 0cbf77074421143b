#include "runner/workers/interrupt.hpp"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>

#include "platform/own_work.hpp"

namespace opdiff {
namespace {

std::atomic<int> caught;
std::atomic<std::int64_t> caught_at;

void on_signal(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t milliseconds = (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
  // `timeout` and mpirun may send one signal twice, so only a later Ctrl-C is a second request.
  if (caught == 0) {
    caught_at = milliseconds;
    caught = signal;
    own_work_state().is_given_up = true;
  } else if (signal == SIGINT && milliseconds - caught_at > 1000) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_signal);
}

int interruption() { return caught; }

}  // namespace opdiff
