#include "runner/workers/dispatch.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <deque>
#include <list>

#include "runner/workers/archive.hpp"
#include "runner/workers/interrupt.hpp"
#include "runner/workers/process.hpp"

namespace opdiff {
namespace {

constexpr std::size_t batch_limit = 256;
constexpr double seconds_to_start = 300;
constexpr int attempts_to_start = 3;
constexpr int tick_milliseconds = 100;

struct Task {
  Job job;  ///< with the backends that have yet to answer
  Records records;
};

/// What a worker gets in one message.
using Batch = std::deque<Task>;

struct Slot {
  std::optional<WorkerProcess> process;
  std::vector<BackendInfo> found;  ///< empty until it has loaded them
  int failed_starts = 0;           ///< in a row
  Batch batch;
  std::optional<std::size_t> turn;
  /// In seconds, from the first look after it last spoke, but for its own work.
  std::optional<double> silence;
};

Record loss(Status status, const std::string& ending, const std::string& tail = "") {
  const bool crashed = status == Status::crash;
  return {{.status = status,
           .cause = crashed ? Cause::crash : Cause::timeout,
           .message = tail.empty() ? ending : ending + "\nThe end of its output:\n" + tail,
           .ending = crashed ? ending : ""}};
}

class Dispatcher : public Workers {
 public:
  Dispatcher(BackendChoice choice, const WorkerOptions& options)
      : choice_(std::move(choice)), options_(options) {
    start(slots_.emplace_back());
  }

  const std::vector<BackendInfo>& backends() override {
    while (backends_.empty()) {
      if (interruption() != 0) throw Unavailable("interrupted while loading the backends");
      attend_all();
    }
    return backends_;
  }

  void run(const Service& service, const std::string& setup, const JobSource& jobs,
           const Listener& listener) override {
    backends();
    service_ = service.name;
    setup_ = setup;
    listener_ = &listener;
    std::optional<Job> next = jobs();
    while (interruption() == 0) {
      // One batch is made ahead, while the workers are busy.
      do {
        if (waiting_.empty() && next) gather(next, jobs);
      } while (!waiting_.empty() && hand_out());
      if (waiting_.empty() && busy() == 0) {
        // Shrinking starts workers of its own.
        if (is_exclusive()) slots_.clear();
        return;
      }
      attend_all();
    }
    for (Slot& slot : slots_) {
      if (slot.process) attend(slot);
    }
    waiting_.clear();
    slots_.clear();
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is_exclusive() const { return std::ranges::any_of(backends_, &BackendInfo::is_exclusive); }

  std::ptrdiff_t busy() const {
    return std::ranges::count_if(slots_, [](const Slot& slot) { return !slot.batch.empty(); });
  }

  void gather(std::optional<Job>& next, const JobSource& jobs) {
    Batch& batch = waiting_.emplace_back();
    do {
      batch.push_back({std::move(*next)});
      next = jobs();
    } while (next && next->group && next->group == batch[0].job.group &&
             next->alone == batch[0].job.alone && batch.size() < batch_limit);
  }

  void start(Slot& slot) {
    slot.process.emplace().link().jobs.send(saved(choice_));
    if (options_.quiet) slot.process->mute();
    slot.silence.reset();
  }

  /// Gives the first waiting batch to a free worker, if it may run now.
  bool hand_out() {
    const auto is_alone = [](const Batch& batch) { return !batch.empty() && batch[0].job.alone; };
    if (std::ranges::any_of(slots_, is_alone, &Slot::batch) ||
        (is_alone(waiting_[0]) && busy() > 0)) {
      return false;
    }
    auto slot = std::ranges::find_if(slots_, &Batch::empty, &Slot::batch);
    if (slot == slots_.end()) {
      if (std::ssize(slots_) == (is_exclusive() ? 1 : options_.jobs)) return false;
      slot = slots_.emplace(slot);
    }
    slot->batch = std::move(waiting_.front());
    waiting_.pop_front();
    if (!slot->process) start(*slot);
    if (!slot->found.empty()) send(*slot);
    return true;
  }

  void send(Slot& slot) {
    std::vector<Job> jobs;
    for (Task& task : std::exchange(slot.batch, {})) {
      // A crash may leave a device unusable. The other backends go on.
      std::erase_if(task.job.backends, [&](std::size_t backend) {
        const std::string& why = slot.found.at(backend).unavailable;
        if (why.empty()) return false;
        task.records[backend] =
            loss(Status::crash, "It could not be loaded again after a crash or a hang: " + why);
        return true;
      });
      if (hand_in(task)) continue;
      jobs.push_back(task.job);
      slot.batch.push_back(std::move(task));
    }
    slot.process->link().jobs.send(saved(service_, setup_, jobs));
    slot.silence.reset();
  }

  bool hand_in(Task& task) const {
    if (!task.job.backends.empty()) return false;
    task.job.answered.clear();
    for (const auto& [backend, record] : task.records) task.job.backends.push_back(backend);
    (*listener_)(task.job, std::move(task.records));
    return true;
  }

  void greet(Slot& slot, const std::string& bytes) {
    load_into(bytes, slot.found);
    if (backends_.empty()) backends_ = slot.found;
    for (std::size_t i = 0; i < backends_.size() && !any_lost_; ++i) {
      const BackendInfo& now = slot.found.at(i);
      if (backends_[i].unavailable.empty() && !now.unavailable.empty())
        throw Unavailable(fmt::format("{} is no longer available: {}", now.name, now.unavailable));
    }
    slot.failed_starts = 0;
    if (!slot.batch.empty()) send(slot);
  }

  void take(Slot& slot, std::size_t backend, Record record) {
    Task& task = slot.batch.front();
    std::erase(task.job.backends, backend);
    task.records[backend] = std::move(record);
    slot.turn.reset();
    if (hand_in(task)) slot.batch.pop_front();
  }

  /// Ends the worker. What is left of its batch waits again, in halves for idle workers to share.
  void retire(Slot& slot) {
    slot.process.reset();
    slot.found.clear();
    slot.turn.reset();
    const auto middle = slot.batch.begin() + (std::ssize(slot.batch) / 2);
    for (const Batch& half : {Batch(middle, slot.batch.end()), Batch(slot.batch.begin(), middle)}) {
      if (!half.empty()) waiting_.push_front(half);
    }
    slot.batch.clear();
  }

  void hear(Slot& slot, const Note& note) {
    if (note.kind != Note::Kind::own_work) slot.silence.reset();
    switch (note.kind) {
      case Note::Kind::own_work:
        if (slot.silence) *slot.silence -= std::min(*slot.silence, loaded<double>(note.bytes));
        return;
      case Note::Kind::hello:
        return greet(slot, note.bytes);
      case Note::Kind::refusal:
        throw Error(note.bytes);
      case Note::Kind::turn:
        slot.turn = note.backend;
        return;
      case Note::Kind::answer:
        slot.batch.front().job.answered.push_back(note.backend);
        return take(slot, note.backend, loaded<Record>(note.bytes));
      case Note::Kind::last_answer:
        any_lost_ = true;
        take(slot, note.backend, loaded<Record>(note.bytes));
        return retire(slot);
    }
  }

  void bury(Slot& slot, bool has_ended) {
    const int status = slot.process->stop();
    // A scheduler signals every process of a job, and the runner's signal may come last.
    if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGINT || WTERMSIG(status) == SIGTERM))
      poll(nullptr, 0, interruption() == 0 ? 1000 : 0);
    if (slot.found.empty()) {
      if (!has_ended) throw Unavailable("loading the backends does not end");
      if (++slot.failed_starts == attempts_to_start)
        throw Unavailable("loading the backends ended with " + ending_text(status));
    } else if (!slot.batch.empty() && interruption() == 0) {
      any_lost_ = true;
      const std::string message =
          has_ended ? fmt::format("The worker ended with {}.", ending_text(status))
                    : fmt::format("It had not ended after {} seconds.", options_.timeout);
      Record lost =
          loss(has_ended ? Status::crash : Status::timeout, message, slot.process->tail());
      if (const std::string call = slot.process->call(); !call.empty())
        lost.message += "\ncall: " + call;
      take(slot, slot.turn.value_or(slot.batch.front().job.backends.front()), std::move(lost));
    }
    retire(slot);
    if (backends_.empty()) start(slot);
  }

  void attend(Slot& slot) {
    WorkerProcess& process = *slot.process;
    process.relay_output();
    process.link().jobs.arrived();
    // Asked first, so that all that it said before it ended is heard.
    const bool has_ended = process.has_ended();
    for (const std::string& message : process.link().answers.arrived())
      hear(slot, loaded<Note>(message));
    if (!slot.process) return;
    const bool is_late = slot.found.empty()
                             ? slot.silence > seconds_to_start
                             : !slot.batch.empty() && slot.silence > options_.timeout;
    if (has_ended || is_late) bury(slot, has_ended);
  }

  void attend_all() {
    std::vector<pollfd> watched;
    for (const Slot& slot : slots_) {
      if (!slot.process) continue;
      for (const int descriptor : slot.process->descriptors())
        watched.push_back({descriptor, POLLIN, 0});
    }
    poll(watched.data(), watched.size(), tick_milliseconds);
    // A job that the scheduler suspended has not hung.
    const Clock::time_point before = std::exchange(looked_, Clock::now());
    const double passed = std::min(std::chrono::duration<double>(looked_ - before).count(), 1.0);
    for (Slot& slot : slots_) {
      slot.silence = slot.silence ? *slot.silence + passed : 0;
      if (slot.process) attend(slot);
    }
  }

  BackendChoice choice_;
  const WorkerOptions& options_;
  std::list<Slot> slots_;
  std::deque<Batch> waiting_;
  std::vector<BackendInfo> backends_;
  std::string service_;
  std::string setup_;
  const Listener* listener_ = nullptr;
  Clock::time_point looked_ = Clock::now();
  bool any_lost_ = false;
};

}  // namespace

std::unique_ptr<Workers> start_workers(const BackendChoice& choice, const WorkerOptions& options) {
  return options.in_process ? work_in_process(choice)
                            : std::make_unique<Dispatcher>(choice, options);
}

}  // namespace opdiff
