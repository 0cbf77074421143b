#include "runner/run.hpp"

#include "runner/console.hpp"
#include "runner/interrupt.hpp"
#include "runner/journal.hpp"
#include "runner/reports/outcome.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Says what each backend is. Throws `Unavailable` if one that was named cannot run.
std::vector<std::size_t> usable(const std::vector<BackendInfo>& infos, const Options& options) {
  std::vector<std::size_t> used;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const BackendInfo& info = infos[i];
    if (info.unavailable.empty()) {
      used.push_back(i);
      fmt::print("{}: {} on {}{}\n", info.name, info.version, info.device,
                 info.device_index > 0 ? fmt::format(" (device {})", info.device_index) : "");
    } else if (options.backends.empty() && info.name != options.reference) {
      fmt::print("{}: left out, since {}\n", info.name, info.unavailable);
    } else {
      throw Unavailable(fmt::format("{} is unavailable: {}", info.name, info.unavailable));
    }
  }
  std::fflush(stdout);
  if (used.empty()) throw Unavailable("no backend is available");
  return used;
}

/// Each worker reads the input files again, so they must still be there.
void check_inputs_stay(const Options& options) {
  for (const auto& files : {options.operands, options.known_files}) {
    for (const std::string& file : files) {
      std::error_code absent;
      require(!std::filesystem::is_other(file, absent),
              "{}: it must be a file, not a pipe or a device", file);
    }
  }
}

}  // namespace

Run::Run(const Options& options) : options_(options), report_(options) {
  check_inputs_stay(options);
  require(!options.resume || !journal_path(options).empty(),
          "--resume needs the --json or --out of the run that it goes on with");
  catch_interrupts();
  workers_ = start_workers(options);
}

Run::~Run() = default;

const std::vector<BackendInfo>& Run::infos() {
  if (used_.empty()) used_ = usable(workers_->backends(), options_);
  return workers_->backends();
}

const std::vector<std::size_t>& Run::used() {
  infos();
  return used_;
}

double Run::seconds() const {
  if (!working_since_) return seconds_;
  return seconds_ + std::chrono::duration<double>(Clock::now() - *working_since_).count();
}

void Run::work(const Work& work, const Listener& listener) {
  const Shard& shard = options_.shard;
  std::optional<std::int64_t> own;
  if (work.count) own = (*work.count / shard.count) + (*work.count % shard.count > shard.index);
  journal_ = Journal::open(options_, infos());
  if (shard.count > 1) fmt::print("This is shard {} of {}.\n", shard.index + 1, shard.count);
  if (own == 0 && shard.index > 0)
    fmt::print("Nothing falls to this shard: the others do all of the work.\n");

  std::int64_t done = 0;
  std::int64_t failed = 0;
  const auto count = [&](const Job& job, const Replies& replies) {
    ++done;
    failed += listener(job, replies) ? 1 : 0;
  };
  if (journal_) seconds_ = journal_->replay(count);
  const bool resumed = done > 0;
  if (resumed)
    fmt::print("Going on after {} {} from {}.\n", done, work.unit, journal_->path().string());
  std::fflush(stdout);

  std::int64_t number = shard.index;
  const JobSource numbered = [&]() -> std::optional<Job> {
    if (work.count && number >= *work.count) return std::nullopt;
    return Job{std::exchange(number, number + shard.count)};
  };
  const JobSource& all = work.jobs ? work.jobs : numbered;
  const auto next = [&]() -> std::optional<Job> {
    while (!options_.seconds || seconds() < *options_.seconds) {
      std::optional<Job> job = all();
      if (job && (!shard.has(job->number) || (resumed && journal_->has(job->number)))) continue;
      if (job && job->backends.empty()) job->backends = used_;
      return job;
    }
    return std::nullopt;
  };
  Progress progress(work.unit, own, options_.seconds);
  working_since_ = Clock::now();
  workers_->run(work.service, next, [&](const Job& job, const Replies& replies) {
    if (journal_) journal_->add(job, replies, seconds());
    count(job, replies);
    progress.update(done, failed, seconds());
  });
  seconds_ = seconds();
  working_since_.reset();
}

ExitCode Run::finish(const Json& summary, const std::function<void()>& print) {
  // A scheduler that has signalled may not wait for a slow reader of our output.
  const bool interrupted = interruption() != 0;
  if (!interrupted) print();
  std::fflush(stdout);
  const Conclusion conclusion = report_.write(summary, seconds_);
  if (interrupted) print();
  if (interruption() != 0) {
    complain(journal_ ? "interrupted; the same command with --resume goes on from here"
                      : "interrupted");
  } else if (journal_) {
    std::filesystem::remove(journal_->path());
  }
  return announce(conclusion);
}

}  // namespace opdiff
