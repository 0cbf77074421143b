#include "runner/workers/dispatch.hpp"

#include <cstdlib>
#include <mutex>

#include "platform/system.hpp"
#include "runner/workers/archive.hpp"
#include "runner/workers/interrupt.hpp"
#include "runner/workers/process.hpp"
#include "runner/workers/watch.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::vector<KnownIssue> known_issues(const BackendChoice& choice, const Pool& pool) {
  std::vector<KnownIssue> all;
  for (const std::string& file : choice.known_files) {
    for (KnownIssue& issue : read_known_issues(file)) {
      require(std::ranges::count(pool.names(), issue.backend) > 0, "{}: {}", file,
              unknown_name("backend", issue.backend, pool.names()).what());
      all.push_back(std::move(issue));
    }
  }
  for (const std::string& name :
       choice.no_known ? std::vector<std::string>{} : built_in_backends()) {
    const auto is_it = [&](const std::string& spec) { return backend_name(spec) == name; };
    if (!runs_only_when_named(name) || is_it(choice.reference) ||
        std::ranges::any_of(choice.names, is_it))
      std::ranges::move(shipped_known_issues(name), std::back_inserter(all));
  }
  return all;
}

/// A rank's own device, among those like the first. A device that the user named stands.
Backend& backend_for(Pool& pool, const std::string& spec, int local_rank) {
  if (local_rank == 0 || spec != backend_name(spec)) return pool.get(spec);
  const auto on = [&](std::size_t device) -> Backend& {
    return pool.get(fmt::format("{}:{}", spec, device));
  };
  std::vector<std::string> devices;
  try {
    // Asking device 0 first would leave a context of every rank on it.
    devices = on(local_rank).describe().devices;
  } catch (const std::exception&) {
    devices = on(0).describe().devices;
  }
  std::vector<std::size_t> alike;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (devices[i] == devices[0]) alike.push_back(i);
  }
  return on(alike.empty() ? 0 : alike[local_rank % alike.size()]);
}

/// The backends of the command line, and the services that have been asked for.
class WorkerState {
 public:
  explicit WorkerState(const BackendChoice& choice) : loaded_{choice} {
    // Workers share the cores, so OpenMP threads that spin only get in each other's way.
    setenv("OMP_WAIT_POLICY", "passive", 0);
    keep_freed_memory();
    pool_ = pool_for(choice);
    std::vector<std::string> names = choice.names.empty() ? pool_.names() : choice.names;
    if (choice.names.empty()) std::erase_if(names, runs_only_when_named);
    if (!choice.reference.empty()) {
      std::erase(names, choice.reference);
      names.insert(names.begin(), choice.reference);
    }
    const std::vector<KnownIssue> known = known_issues(choice, pool_);
    for (const std::string& name : names) add(name, known);
  }

  const std::vector<BackendInfo>& infos() const { return infos_; }
  bool is_healthy(std::size_t backend) const {
    return loaded_.backends.at(backend).backend->healthy();
  }

  const Handler& handler(const Service& service, const std::string& setup) {
    Handler& made = handlers_[service.name];
    if (!made) made = service.make(setup, loaded_);
    return made;
  }

 private:
  void add(const std::string& name, const std::vector<KnownIssue>& known) {
    BackendInfo info{name};
    try {
      TestedBackend tested(backend_for(pool_, name, loaded_.choice.local_rank));
      const Description& d = tested.description;
      tested.known = issues_for(known, backend_name(name), d);
      info = {name, "", d.version, d.isa, d.devices.at(d.device), d.contract.name, {}, d.device};
      info.is_exclusive = d.is_exclusive;
      for (const KnownIssue& issue : tested.known) info.known.push_back(issue.name);
      loaded_.backends.emplace(infos_.size(), std::move(tested));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      info.unavailable = error.what();
    }
    infos_.push_back(info);
  }

  Pool pool_;
  std::vector<BackendInfo> infos_;
  Loaded loaded_;
  std::map<std::string, Handler> handlers_;
};

class Server : Outbox {
 public:
  [[noreturn]] void serve(std::span<const Service* const> services) {
    const std::optional<std::string> choice = link_.jobs.receive();
    if (!choice) leave();
    refusing([&] { state_.emplace(loaded<BackendChoice>(*choice)); });
    tell({Note::Kind::hello, 0, saved(state_->infos())});
    while (const std::optional<std::string> message = wait()) {
      std::string name;
      std::string setup;
      std::vector<Job> jobs;
      load_into(*message, name, setup, jobs);
      const Service& service = **std::ranges::find(services, name, &Service::name);
      refusing([&] { state_->handler(service, setup); });
      answer(state_->handler(service, setup), jobs);
    }
    leave();
  }

 private:
  /// An exception ends the process, and is then the end of its output, unless a file is at fault.
  void answer(const Handler& handler, const std::vector<Job>& jobs) noexcept {
    refusing<CostlyPattern>([&] {
      for (const Job& job : jobs) handler(job, *this);
    });
  }

  bool send(std::size_t backend, const Record& record) override {
    const bool healthy = state_->is_healthy(backend);
    watch_.restart();
    tell({healthy ? Note::Kind::answer : Note::Kind::last_answer, backend, saved(record)});
    if (!healthy) leave();
    return true;
  }

  void turn_to(std::size_t backend) override { tell({Note::Kind::turn, backend}); }

  void tell(const Note& note) {
    const std::scoped_lock lock(sending_);
    link_.answers.send(saved(note), &link_.jobs);
  }

  std::optional<std::string> wait() {
    std::fflush(stdout);
    {
      const std::scoped_lock lock(sending_);
      link_.jobs.send("");
    }
    return link_.jobs.receive();
  }

  template <class Refused = Error>
  void refusing(const std::function<void()>& step) {
    try {
      step();
    } catch (const Refused& error) {
      tell({Note::Kind::refusal, 0, error.what()});
      leave();
    }
  }

  /// Without the libraries' exit handlers, which may hang.
  [[noreturn]] static void leave() {
    std::fflush(stdout);
    std::_Exit(EXIT_SUCCESS);
  }

  Link link_ = link_to_runner();
  std::mutex sending_;
  std::optional<WorkerState> state_;
  Watch watch_{[this](double seconds) { tell({Note::Kind::own_work, 0, saved(seconds)}); }};
};

class InProcess : public Workers, Outbox {
 public:
  explicit InProcess(const BackendChoice& choice) : state_(choice) {}

  const std::vector<BackendInfo>& backends() override { return state_.infos(); }

  void run(const Service& service, const std::string& setup, const JobSource& jobs,
           const Listener& listener) override {
    while (const std::optional<Job> job = interruption() == 0 ? jobs() : std::nullopt) {
      state_.handler(service, setup)(*job, *this);
      // A signal makes the judge give up.
      if (interruption() == 0) listener(*job, std::exchange(records_, {}));
    }
  }

 private:
  bool send(std::size_t backend, const Record& record) override {
    records_[backend] = record;
    watch_.restart();
    return true;
  }

  void turn_to(std::size_t) override {}

  WorkerState state_;
  Records records_;
  Watch watch_;
};

}  // namespace

Pool pool_for(const BackendChoice& choice) {
  Pool pool;
  for (const std::string& plugin : choice.plugins) pool.load(plugin);
  for (const std::string& setting : choice.settings) pool.configure(setting);
  return pool;
}

void serve(std::span<const Service* const> services) { Server().serve(services); }

std::unique_ptr<Workers> work_in_process(const BackendChoice& choice) {
  return std::make_unique<InProcess>(choice);
}

}  // namespace opdiff
