#include "runner/worker.hpp"

#include <cstdlib>

#include "runner/interrupt.hpp"
#include "runner/process.hpp"
#include "runner/protocol.hpp"
#include "tensor/heap.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::vector<KnownIssue> known_issues(const Options& options, const Pool& pool) {
  std::vector<std::filesystem::path> files(options.known_files.begin(), options.known_files.end());
  for (const std::string& name :
       options.no_known ? std::vector<std::string>{} : built_in_backends()) {
    const auto shipped = module_folder() / (name + ".known.json");
    if (std::filesystem::exists(shipped)) files.push_back(shipped);
  }
  std::vector<KnownIssue> all;
  for (const auto& file : files) {
    for (KnownIssue& issue : read_known_issues(file)) {
      require(std::ranges::count(pool.names(), issue.backend) > 0, "{}: {}", file.string(),
              unknown_name("backend", issue.backend, pool.names()).what());
      all.push_back(std::move(issue));
    }
  }
  return all;
}

std::map<std::string, Service::Make>& services() {
  static std::map<std::string, Service::Make> all;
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

void tune_process() {
  // Workers share the cores, so OpenMP threads that spin only get in each other's way.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  keep_freed_memory();
}

/// The backends of the command line, and the services that have been asked for.
class Workshop {
 public:
  explicit Workshop(const Options& options) : options_(options) {
    tune_process();
    pool_ = pool_for(options);
    std::vector<std::string> names = options.backends.empty() ? pool_.names() : options.backends;
    if (!options.reference.empty()) {
      std::erase(names, options.reference);
      names.insert(names.begin(), options.reference);
    }
    const std::vector<KnownIssue> known = known_issues(options, pool_);
    for (const std::string& name : names) add(name, known);
  }

  const std::vector<BackendInfo>& infos() const { return infos_; }
  const Subjects& subjects() const { return subjects_; }

  const Handler& handler(const std::string& service) {
    Handler& made = handlers_[service];
    if (!made) made = services().at(service)(options_, subjects_);
    return made;
  }

 private:
  void add(const std::string& name, const std::vector<KnownIssue>& known) {
    BackendInfo info{name};
    try {
      Subject subject(backend_for(pool_, name, options_.local_rank));
      const Description& d = subject.description;
      subject.known = issues_for(known, backend_name(name), d);
      info = {name, "", d.version, d.isa, d.devices.at(d.device), d.contract.name, {}, d.device};
      for (const KnownIssue& issue : subject.known) info.known.push_back(issue.name);
      subjects_.emplace(infos_.size(), std::move(subject));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      info.unavailable = error.what();
    }
    infos_.push_back(info);
  }

  const Options& options_;
  Pool pool_;
  std::vector<BackendInfo> infos_;
  Subjects subjects_;
  std::map<std::string, Handler> handlers_;
};

class Server : Outbox {
 public:
  [[noreturn]] void serve(const Options& options) {
    refusing([&] { workshop_.emplace(options); });
    tell({Note::Kind::hello, 0, saved(workshop_->infos())});
    while (const std::optional<std::string> message = wait()) {
      std::string service;
      std::vector<Job> jobs;
      load_into(*message, service, jobs);
      refusing([&] { workshop_->handler(service); });
      answer(workshop_->handler(service), jobs);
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

  bool send(std::size_t backend, const std::string& bytes) override {
    const bool healthy = workshop_->subjects().at(backend).backend->healthy();
    tell({healthy ? Note::Kind::answer : Note::Kind::last_answer, backend, bytes});
    if (!healthy) leave();
    return true;
  }

  void turn_to(std::size_t backend) override { tell({Note::Kind::turn, backend}); }

  void tell(const Note& note) const { link_.answers.send(saved(note), &link_.jobs); }

  std::optional<std::string> wait() {
    std::fflush(stdout);
    link_.jobs.send("");
    return link_.jobs.receive();
  }

  template <class Refused = Error>
  void refusing(const std::function<void()>& step) const {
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
    std::_Exit(exit_ok);
  }

  Link link_ = link_to_runner();
  std::optional<Workshop> workshop_;
};

class InProcess : public Workers, Outbox {
 public:
  explicit InProcess(const Options& options) : workshop_(options) {}

  const std::vector<BackendInfo>& backends() override { return workshop_.infos(); }

  void run(const Service& service, const JobSource& jobs, const Listener& listener) override {
    while (const std::optional<Job> job = interruption() == 0 ? jobs() : std::nullopt) {
      workshop_.handler(service.name())(*job, *this);
      listener(*job, std::exchange(replies_, {}));
    }
  }

 private:
  bool send(std::size_t backend, const std::string& bytes) override {
    replies_[backend].bytes = bytes;
    return true;
  }

  void turn_to(std::size_t) override {}

  Workshop workshop_;
  Replies replies_;
};

}  // namespace

Service::Service(std::string name, Make make) : name_(std::move(name)) { services()[name_] = make; }

Pool pool_for(const Options& options) {
  Pool pool;
  for (const std::string& plugin : options.plugins) pool.load(plugin);
  for (const std::string& setting : options.settings) pool.configure(setting);
  return pool;
}

void serve(const Options& options) { Server().serve(options); }

std::unique_ptr<Workers> work_in_process(const Options& options) {
  return std::make_unique<InProcess>(options);
}

}  // namespace opdiff
