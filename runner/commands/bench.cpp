#include <fmt/format.h>

#include "runner/commands/commands.hpp"
#include "runner/commands/trials.hpp"
#include "runner/workers/archive.hpp"

namespace opdiff {
namespace {

Handler time_trials(const std::string& setup, const Loaded& backends) {
  return [&, trials = trial_source(setup)](const Job& job, Outbox& outbox) {
    Reference reference(trials(job));
    for (const std::size_t index : job.backends) {
      Measurement made = measure(reference, backends.backends.at(index));
      Record record{std::move(made.result)};
      record.values.clear();
      record.time = made.timing;
      record.untimed = made.untimed;
      if (!outbox.send(index, record)) return;
    }
  };
}

/// A case's first trial is its plain one. The others that are plain differ only in their shapes.
std::vector<std::size_t> plain_trials(const std::vector<Trial>& trials) {
  const auto kind = [&](std::size_t t) {
    return std::array{trials[t].id.dtype(), trials[t].id.fill(), trials[t].id.variant()};
  };
  std::vector<std::size_t> plain;
  for (std::size_t t = 0; t < trials.size(); ++t) {
    if (kind(t) == kind(0)) plain.push_back(t);
  }
  return plain;
}

std::vector<std::size_t> largest_plain_trial(const std::vector<Trial>& trials) {
  const auto size = [&](std::size_t t) {
    std::int64_t elements = 0;
    for (const Type& type : trials[t].graph.types()) elements += element_count(type.shape);
    return elements;
  };
  if (trials.empty()) return {};
  return {std::ranges::max(plain_trials(trials), {}, size)};
}

Selection::Pick pick_for(const RunSpec& spec) {
  if (!spec.filter.globs.empty() || !spec.filter.tags.empty()) return nullptr;
  return spec.graphs.files.empty() ? largest_plain_trial : plain_trials;
}

std::string cell_of(const Record& record) {
  if (!record.time) return record.status == Status::pass ? "not timed" : to_string(record.status);
  const double micro = record.time->median * 1e6;
  return fmt::format("{:7.2f} {} +-{:.0f}%{}", micro < 1000 ? micro : micro / 1000,
                     micro < 1000 ? "us" : "ms", 50 * record.time->spread,
                     record.route == Route::lowered ? " lowered" : "");
}

ExitCode run_bench(const Arguments& arguments) {
  Run run(arguments, RunSpec(arguments, arguments.operands), worker_options(arguments));
  Selection selection(cases_of(run.spec.graphs), run.spec.filter, pick_for(run.spec));
  Work work = trials_of(selection, bench_service, run);
  work.jobs = [next = work.jobs] {
    std::optional<Job> job = next();
    if (job) job->alone = true;
    return job;
  };
  run.start();
  std::map<std::int64_t, Words> times;  // by place
  std::map<std::size_t, std::string> clocks;
  run.work(work, [&](const Job& job, Records records) {
    const auto entry = loaded<TrialEntry>(job.bytes);
    times[entry.place] = {entry.id.text()};
    for (auto& [backend, record] : records) {
      if (is_lost(record.status)) record.untimed = "it did not pass";
      if (record.time) clocks[backend] = fmt::format(" ({} clock)", record.time->clock);
      times[entry.place].push_back(cell_of(record));
    }
    run.label(entry, records);
    run.add(entry.place, std::move(records));
  });

  Rows rows{{"trial"}};
  for (const std::size_t index : run.used)
    rows[0].push_back(run.head.backends[index].name + clocks[index]);
  for (const auto& entry : times) rows.push_back(entry.second);
  return run.finish(
      run.summary_text() +
      "\nThe median time of one run, and half the distance between the quartiles:\n\n" +
      table_text(rows));
}

}  // namespace

const Service bench_service{"bench", time_trials};
const Command bench_command{
    "bench", "bench [GRAPH...]", "time the kernels that are judged right",
    "backends filter tags level seed dim jobs timeout set plugin known no-known json junit "
    "html out shard resume in-process input allow-partial",
    run_bench};

}  // namespace opdiff
