#include "runner/commands/bugs.hpp"

#include <fmt/format.h>

#include "runner/cli/shell.hpp"
#include "runner/commands/commands.hpp"
#include "runner/commands/trials.hpp"
#include "runner/workers/archive.hpp"
#include "shrink/saved_failure.hpp"

namespace opdiff {
namespace {

Handler check_candidates(const std::string&, const Loaded& backends) {
  return [&](const Job& job, Outbox& outbox) {
    check_on_each(trial_of(loaded<MaterialisedTrial>(job.bytes)), job, backends,
                  [&](std::size_t backend, Record& record) {
                    if (!is_failure(record.status)) record.values.clear();
                    return outbox.send(backend, record);
                  });
  };
}

/// Runs candidates on one backend, and on the reference if there is one.
class CandidateRunner {
 public:
  CandidateRunner(BackendChoice choice, const BackendInfo& info) : choice_(std::move(choice)) {
    choice_.names = {info.device_index > 0
                         ? fmt::format("{}:{}", backend_name(info.name), info.device_index)
                         : info.name};
    if (choice_.reference == info.name) choice_.reference.clear();
  }

  std::optional<Result> operator()(const MaterialisedTrial& trial, double timeout, bool fresh) {
    if (interruption() != 0) return std::nullopt;
    options_.timeout = timeout;
    try {
      if (fresh) workers_.reset();
      if (!workers_) workers_ = start_workers(choice_, options_);
      return run_candidate(*workers_, trial);
    } catch (const Unavailable&) {
      // A fault may leave a device unusable. What was found must still be reported.
      workers_.reset();
      return std::nullopt;
    }
  }

 private:
  BackendChoice choice_;
  WorkerOptions options_{.quiet = true};
  std::unique_ptr<Workers> workers_;
};

FailureNotes notes_of(const Reduction& reduction, const BackendInfo& info, const Run& run) {
  const BackendChoice& choice = run.spec.backends;
  FailureNotes notes{info,
                     choice.plugins,
                     choice.settings,
                     choice.tolerance,
                     choice.reference == info.name ? "" : choice.reference,
                     run.worker_options.timeout,
                     run.spec.filter.seed,
                     reduction.result,
                     reduction.only_when,
                     reduction.fails_alone};
  std::erase_if(notes.settings, [&](const std::string& setting) {
    return !is_setting_of(setting, info.name) && !is_setting_of(setting, notes.reference);
  });
  return notes;
}

}  // namespace

const Service candidate_service{"candidate", check_candidates};

std::optional<Result> run_candidate(Workers& workers, const MaterialisedTrial& trial) {
  std::optional<Job> job{{.bytes = saved(trial)}};
  for (const BackendInfo& info : workers.backends()) {
    if (!info.unavailable.empty()) return std::nullopt;
    job->backends.push_back(job->backends.size());
  }
  std::optional<Result> result;
  workers.run(
      candidate_service, "", [&] { return std::exchange(job, std::nullopt); },
      [&](const Job&, Records records) { result = std::move(records.rbegin()->second); });
  return result;
}

void Bugs::add(const TrialEntry& entry, Records records) {
  run_.label(entry, records);
  for (auto& [backend, record] : records) {
    if (is_failure(record.status))
      triages_[backend].add({entry, record, backends_that_pass(records)});
    // A worker that was lost sent no graph.
    if (is_lost(record.status) && run_.report.is_wanted()) record.graph = sketch_of(make_(entry));
  }
  run_.add(entry.place, std::move(records));
}

FailureGroup Bugs::reported(const Bug& bug, std::size_t backend) {
  const BackendInfo& info = run_.head.backends[backend];
  Records records{{backend, {bug.first.result}}};
  run_.label(bug.first.entry, records);
  Record& record = records[backend];
  record.message += findings_text(bug);
  record.alike = bug.count;
  if (bug.reduction) record.nodes = bug.reduction->trial.steps.size();
  const auto folder =
      std::filesystem::path(run_.out) / plain_file_name(info.name + "-" + record.id.text());
  if (!run_.out.empty() && bug.reduction) {
    record.replay =
        save_failure(bug.reduction->trial, notes_of(*bug.reduction, info, run_), folder);
  } else if (!run_.out.empty()) {
    save_artifacts(record, folder);
  }
  run_.report.amend(bug.first.entry.place, info.name, [record](Record& listed) {
    std::tie(listed.message, listed.alike, listed.nodes, listed.replay) =
        std::tie(record.message, record.alike, record.nodes, record.replay);
  });
  if (!record.replay.empty())
    record.message +=
        "\nsaved: " + replay_line(run_.spec.backends, std::exchange(record.replay, ""));
  return {record, bug.count, bug.first.right_on};
}

void Bugs::finish(bool shrinks, bool renames_inputs) {
  const auto may_shrink = [shrinks] { return shrinks && interruption() == 0; };
  for (const auto& [backend, triage] : triages_) {
    const BackendInfo& info = run_.head.backends[backend];
    if (may_shrink()) say(stderr, "Shrinking the failures of {}.\n", info.name);
    CandidateRunner runner(run_.spec.backends, info);
    std::vector<FailureGroup> groups;
    for (const Bug& bug : triage.bugs(
             {make_, std::ref(runner), may_shrink, run_.worker_options.timeout, renames_inputs}))
      groups.push_back(reported(bug, backend));
    run_.summary.replace_failures(info.name, groups);
  }
}

}  // namespace opdiff
