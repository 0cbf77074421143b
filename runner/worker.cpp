#include "runner/worker.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "catalogue/covering.hpp"
#include "check/check.hpp"
#include "runner/messages.hpp"
#include "runner/process.hpp"
#include "runner/selection.hpp"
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

class Worker {
 public:
  explicit Worker(const Options& options)
      : options_(options), pool_(pool_for(options)), cases_(cases_for(options)) {
    std::vector<std::string> names = options.backends.empty() ? pool_.names() : options.backends;
    if (!options.reference.empty()) {
      std::erase(names, options.reference);
      names.insert(names.begin(), options.reference);
    }
    const std::vector<KnownIssue> known = known_issues(options, pool_);
    for (const std::string& name : names) add(name, known);
  }

  const Hello& hello() const { return hello_; }

  void run(const Job& job, const Channel& channel) {
    if (job.case_index != case_index_) {
      trials_ = trials_of(cases_, job.case_index, options_.level, options_.seed);
      case_index_ = job.case_index;
    }
    Reference reference(trials_.at(job.trial_index), options_.tolerance);
    reference.wants_statistics = !options_.json.empty();
    std::map<std::size_t, std::vector<Tensor>> outputs;
    for (const std::size_t index : job.backends) {
      const Subject& subject = subjects_.at(index);
      const bool follows = !options_.reference.empty() && index > 0;
      if (follows && outputs.contains(0)) reference.follow(outputs[0], options_.reference);
      Answer answer{follows && !outputs.contains(0)
                        ? Result{.message = "the reference backend gave no outputs"}
                        : check(reference, subject)};
      if (!answer.result.values.empty() &&
          (reference.wants_statistics || !options_.reference.empty())) {
        for (const auto& [other, values] : outputs)
          answer.distances[other] = distance_between(values, answer.result.values);
        outputs[index] = std::move(answer.result.values);
      }
      if (!reference.is_derived()) answer.result.reached.clear();
      answer.worker_spent = !subject.backend->healthy();

      channel.send(serialised(answer));
      if (answer.worker_spent) return;
    }
  }

 private:
  void add(const std::string& name, const std::vector<KnownIssue>& known) {
    BackendInfo info{name};
    try {
      Subject subject(pool_.get(name));
      const Description& d = subject.description;
      subject.known = issues_for(known, backend_name(name), d);
      info = {name, "", d.version, d.isa, d.devices.at(d.device), d.contract.name};
      for (const KnownIssue& issue : subject.known) info.known.push_back(issue.name);
      subjects_.emplace(hello_.backends.size(), std::move(subject));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      info.unavailable = error.what();
    }
    hello_.backends.push_back(info);
  }

  const Options& options_;
  Pool pool_;
  Cases cases_;
  Hello hello_;
  std::map<std::size_t, Subject> subjects_;
  std::optional<std::size_t> case_index_;
  std::vector<Trial> trials_;
};

}  // namespace

Pool pool_for(const Options& options) {
  Pool pool;
  for (const std::string& plugin : options.plugins) pool.load(plugin);
  for (const std::string& setting : options.settings) pool.configure(setting);
  return pool;
}

void serve(const Options& options) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(Channel::worker_descriptor, F_SETFD, FD_CLOEXEC);
  // Workers share the cores, so OpenMP threads that spin only get in each other's way.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  // Trials free and take the same few sizes again and again. Given back, they cost page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  const Channel channel(Channel::worker_descriptor);
  std::optional<Worker> worker;
  try {
    channel.send(serialised(worker.emplace(options).hello()));
  } catch (const Error& error) {
    channel.send(serialised(Hello{error.what()}));
  }
  while (const std::optional<std::string> message = channel.receive()) {
    Job job;
    deserialise(*message, job);
    if (worker) worker->run(job, channel);
    std::fflush(stdout);
  }
  std::_Exit(exit_ok);
}

}  // namespace opdiff
