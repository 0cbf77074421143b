#include "runner/dispatch.hpp"

#include <fmt/format.h>
#include <poll.h>

namespace opdiff {
namespace {

constexpr std::size_t batch_limit = 256;
constexpr double seconds_to_start = 300;
constexpr int poll_milliseconds = 100;

}  // namespace

Dispatcher::Dispatcher(const Options& options) : options_(options) { start(slots_.emplace_back()); }

Dispatcher::Clock::time_point Dispatcher::after(double seconds) const {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

void Dispatcher::start(Slot& slot) {
  slot.process.emplace(options_.arguments);
  slot.greeted = slot.busy = false;
  slot.deadline = after(seconds_to_start);
}

void Dispatcher::greet(Slot& slot) {
  if (!slot.process) return;
  const std::optional<std::string> message = slot.process->channel().receive();
  if (!message) throw Unavailable("loading the backends ended with " + slot.process->ending());
  Hello hello;
  deserialise(*message, hello);
  if (!hello.error.empty()) throw Error(hello.error);
  for (std::size_t i = 0; i < backends_.size(); ++i) {
    const BackendInfo& now = hello.backends.at(i);
    if (backends_[i].unavailable.empty() && !now.unavailable.empty()) {
      throw Unavailable(fmt::format("{} is no longer available: {}", now.name, now.unavailable));
    }
  }
  if (backends_.empty()) backends_ = hello.backends;
  slot.greeted = true;
}

const std::vector<BackendInfo>& Dispatcher::backends() {
  if (backends_.empty()) greet(slots_.front());
  return backends_;
}

void Dispatcher::feed(Slot& slot, std::deque<Batch>& waiting, const std::vector<Entry>& entries) {
  if (slot.batch.empty() && !waiting.empty()) {
    slot.batch = std::move(waiting.front());
    waiting.pop_front();
  }
  if (slot.batch.empty() || slot.busy) return;
  if (!slot.process) return start(slot);
  if (!slot.greeted) return;
  const Task& task = slot.batch.front();
  const Entry& entry = entries[task.entry];
  slot.process->channel().send(serialised(Job{entry.case_index, entry.trial_index, task.backends}));
  slot.busy = true;
  slot.deadline = after(options_.timeout);
}

void Dispatcher::attend(Slot& slot, bool has_spoken, const Listener& listener) {
  if (!slot.process || (!has_spoken && Clock::now() < slot.deadline)) return;
  if (!slot.greeted) {
    if (!has_spoken) throw Unavailable("loading the backends does not end");
    return greet(slot);
  }
  Answer answer{.worker_spent = true};
  if (!has_spoken) {
    answer.result = {
        .status = Status::timeout,
        .cause = "timeout",
        .message = fmt::format("It had not ended after {} seconds.", options_.timeout)};
  } else if (const std::optional<std::string> message = slot.process->channel().receive()) {
    deserialise(*message, answer);
  } else {
    answer.result = {.status = Status::crash,
                     .cause = "crash",
                     .message = fmt::format("The worker ended with {}.", slot.process->ending())};
  }
  slot.deadline = after(options_.timeout);
  if (answer.worker_spent) slot.process.reset();
  Task& task = slot.batch.front();
  slot.busy = !answer.worker_spent && task.backends.size() > 1;
  listener(task.entry, task.backends.front(), std::move(answer));
  task.backends.erase(task.backends.begin());
  if (task.backends.empty()) slot.batch.pop_front();
}

void Dispatcher::drain(std::deque<Batch> waiting, std::size_t jobs,
                       const std::vector<Entry>& entries, const Listener& listener) {
  slots_.resize(std::clamp<std::size_t>(waiting.size(), 1, jobs));
  for (;;) {
    std::vector<pollfd> sockets;
    std::vector<Slot*> active;
    for (Slot& slot : slots_) {
      feed(slot, waiting, entries);
      if (slot.batch.empty() || !slot.process) continue;
      sockets.push_back({slot.process->channel().descriptor(), POLLIN, 0});
      active.push_back(&slot);
    }
    if (active.empty()) return;
    poll(sockets.data(), sockets.size(), poll_milliseconds);
    for (std::size_t i = 0; i < active.size(); ++i)
      attend(*active[i], sockets[i].revents != 0, listener);
  }
}

void Dispatcher::run(const std::vector<Entry>& entries, const std::vector<std::size_t>& backends,
                     const Listener& listener) {
  std::deque<Batch> ordinary;
  Batch huge;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (std::ranges::count(entries[i].tags, "huge") > 0) {
      huge.push_back({i, backends});
      continue;
    }
    if (ordinary.empty() || ordinary.back().size() == batch_limit ||
        entries[ordinary.back().back().entry].case_index != entries[i].case_index) {
      ordinary.emplace_back();
    }
    ordinary.back().push_back({i, backends});
  }
  // The slowest cases, the scenarios, are the catalogue's last. Begun first, they leave no tail.
  std::ranges::reverse(ordinary);
  drain(std::move(ordinary), options_.jobs, entries, listener);
  // Each huge trial counts on the memory that it finds free, so they run one at a time.
  drain({std::move(huge)}, 1, entries, listener);
}

}  // namespace opdiff
