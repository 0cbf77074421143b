#include "runner/commands/run.hpp"

#include <chrono>

#include "runner/cli/console.hpp"
#include "runner/cli/identity.hpp"
#include "runner/cli/shell.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Says what each backend is. Throws `Unavailable` if one that was named cannot run.
std::vector<std::size_t> usable(const std::vector<BackendInfo>& infos,
                                const BackendChoice& choice) {
  std::vector<std::size_t> used;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const BackendInfo& info = infos[i];
    if (info.unavailable.empty()) {
      used.push_back(i);
      say(stdout, "{}: {} on {}{}\n", info.name, info.version, info.device,
          info.device_index > 0 ? fmt::format(" (device {})", info.device_index) : "");
    } else if (choice.names.empty() && info.name != choice.reference) {
      say(stdout, "{}: left out, since {}\n", info.name, info.unavailable);
    } else {
      throw Unavailable(fmt::format("{} is unavailable: {}", info.name, info.unavailable));
    }
  }
  std::fflush(stdout);
  if (used.empty()) throw Unavailable("no backend is available");
  return used;
}

/// Each worker reads the input files again, so they must still be there.
void check_inputs_stay(const RunSpec& spec) {
  for (const auto& files : {spec.graphs.files, spec.backends.known_files}) {
    for (const std::string& file : files) {
      std::error_code absent;
      require(!std::filesystem::is_other(file, absent),
              "{}: it must be a file, not a pipe or a device", file);
    }
  }
}

/// A report may lie in this folder, so it is made first.
std::string prepared(const std::string& folder) {
  if (!folder.empty()) prepare_folder(folder);
  return folder;
}

/// Beside the JSON report, or else in --out, or else beside another report. Empty if there is none.
std::filesystem::path journal_path(ReportFiles files, const std::filesystem::path& out,
                                   const Shard& shard) {
  if (!is_plain_file(files.paths["json"]) && !out.empty()) {
    return out / (shard.count == 1
                      ? "run.journal"
                      : fmt::format("run.{}-of-{}.journal", shard.number, shard.count));
  }
  for (const char* form : {"json", "junit", "html"}) {
    if (is_plain_file(files.paths[form])) return files.paths[form] + ".journal";
  }
  return {};
}

RunIdentity identity_of(const Report& report, const Words& plugins) {
  const Head& head = report.head;
  // A run without a report gathers no statistics.
  RunIdentity identity{fmt::format("{} --shard {}/{}{}", head.selection, head.shard.number,
                                   head.shard.count, report.is_wanted() ? ", with a report" : ""),
                       "build " + build_digest(plugins), head.weights};
  for (const BackendSummary& backend : head.backends) {
    if (!backend.ran()) continue;
    identity.machinery +=
        fmt::format("; {} {}{} on {}", backend.name, backend.version,
                    backend.isa.empty() ? "" : " (" + backend.isa + ")", backend.device);
  }
  return identity;
}

}  // namespace

Run::Run(const Arguments& arguments, RunSpec run_spec, const WorkerOptions& options)
    : spec(std::move(run_spec)),
      worker_options(options),
      out(prepared(arguments.text("out"))),
      report(report_files(arguments)),
      journal_path_(journal_path(report_files(arguments), out, spec.shard)),
      resume_(arguments.has("resume")) {
  check_inputs_stay(spec);
  require(!resume_ || !journal_path_.empty(),
          "--resume needs the --json or --out of the run that it goes on with");
  head = head_of(spec, report.is_wanted() || !out.empty());
  catch_interrupts();
  BackendChoice choice = spec.backends;
  choice.wants_statistics = report.is_wanted();
  workers = start_workers(choice, worker_options);
}

void Run::start() {
  used = usable(workers->backends(), spec.backends);
  for (const BackendInfo& info : workers->backends()) head.backends.push_back({info});
  report.start(head);
}

void Run::work(const Work& work, const Listener& listener) {
  using Clock = std::chrono::steady_clock;
  const Shard& shard = spec.shard;
  std::optional<std::int64_t> own;
  if (work.count) own = (*work.count / shard.count) + (*work.count % shard.count >= shard.number);
  if (!journal_path_.empty())
    journal_ = Journal::open(journal_path_, identity_of(report, spec.backends.plugins), resume_);
  if (shard.count > 1) say(stdout, "This is shard {} of {}.\n", shard.number, shard.count);
  if (own == 0 && shard.number > 1)
    say(stdout, "Nothing falls to this shard: the others do all of the work.\n");

  std::int64_t done = 0;
  std::int64_t failed = 0;
  const auto count = [&](const Job& job, Records records) {
    ++done;
    const auto has_failed = [](const auto& entry) { return is_failure(entry.second.status); };
    if (std::ranges::any_of(records, has_failed)) ++failed;
    listener(job, std::move(records));
  };
  const double earlier = journal_ ? journal_->replay(count) : 0;
  const bool resumed = done > 0;
  if (resumed)
    say(stdout, "Going on after {} {} from {}.\n", done, work.unit, journal_->path().string());
  std::fflush(stdout);

  const auto seconds = [earlier, start = Clock::now()] {
    return earlier + std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::int64_t made = 0;
  const JobSource numbered = [&]() -> std::optional<Job> {
    const std::int64_t number = shard.number - 1 + (made * shard.count);
    if (work.count && number >= *work.count) return std::nullopt;
    return Job{.number = number, .group = made++ / work.batch};
  };
  const JobSource& all = work.jobs ? work.jobs : numbered;
  const auto next = [&]() -> std::optional<Job> {
    while (!work.seconds || seconds() < *work.seconds) {
      std::optional<Job> job = all();
      if (job && (!shard.has(job->number) || (resumed && journal_->has(job->number)))) continue;
      if (job && job->backends.empty()) job->backends = used;
      return job;
    }
    return std::nullopt;
  };
  Progress progress(work.unit, own, work.seconds);
  workers->run(work.service, work.setup, next, [&](const Job& job, Records records) {
    if (journal_) journal_->add(job, records, seconds());
    count(job, std::move(records));
    progress.update(done, failed, seconds());
  });
  report.head.seconds = seconds();
}

void Run::label(const TrialEntry& entry, Records& records) const {
  for (auto& [backend, record] : records) {
    std::tie(record.id, record.tags, record.layout, record.place) =
        std::tie(entry.id, entry.tags, entry.view, entry.place);
    record.backend = head.backends.at(backend).name;
    if (is_failure(record.status) && record.again.empty())
      record.again = repeat_line(spec, worker_options.timeout, record.id, record.backend);
  }
}

void Run::add(std::int64_t place, Records records) {
  summary.add(records);
  report.head.count(records);
  report.add(place, std::move(records));
}

std::string Run::summary_text() const {
  const bool is_success = interruption() == 0 && report.conclusion().is_success();
  return summary.text(report.head, is_success, wants_colour());
}

ExitCode Run::finish(const std::string& text) {
  // A scheduler that has signalled may not wait for a slow reader of our output.
  const bool interrupted = interruption() != 0;
  if (!interrupted) say(stdout, "{}", text);
  std::fflush(stdout);
  report.head.interrupted = interruption() != 0;
  const Conclusion conclusion = report.write();
  if (interrupted) say(stdout, "{}", text);
  if (interruption() != 0) {
    complain(journal_ ? "interrupted; the same command with --resume goes on from here"
                      : "interrupted");
  } else if (journal_) {
    std::filesystem::remove(journal_->path());
  }
  return announce(conclusion);
}

}  // namespace opdiff
