#include "runner/commands/bugs.hpp"
#include "runner/commands/commands.hpp"
#include "runner/commands/trials.hpp"
#include "runner/workers/archive.hpp"

namespace opdiff {
namespace {

Handler check_trials(const std::string& setup, const Loaded& backends) {
  return [&, trials = trial_source(setup)](const Job& job, Outbox& outbox) {
    check_on_each(trials(job), job, backends, [&](std::size_t backend, Record& record) {
      record.values.clear();
      return outbox.send(backend, record);
    });
  };
}

ExitCode run_check(const Arguments& arguments) {
  Run run(arguments, RunSpec(arguments, arguments.operands), worker_options(arguments));
  Selection selection(cases_of(run.spec.graphs), run.spec.filter);
  const Work work = trials_of(selection, check_service, run);
  run.start();
  Bugs bugs(run, [&](const TrialEntry& entry) { return selection.at(entry); });
  run.work(work, [&](const Job& job, Records records) {
    bugs.add(loaded<TrialEntry>(job.bytes), std::move(records));
  });
  bugs.finish(!arguments.has("no-shrink"), false);
  return run.finish(run.summary_text());
}

}  // namespace

const Service check_service{"check", check_trials};
const Command check_command{
    "check", "[check] [GRAPH...]", "run the catalogue, or your own graphs",
    "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
    "reference json junit html out shard resume in-process input no-shrink allow-partial",
    run_check};

}  // namespace opdiff
