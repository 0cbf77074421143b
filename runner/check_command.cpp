#include <nlohmann/json.hpp>

#include "runner/commands.hpp"
#include "runner/triage.hpp"
#include "runner/trials.hpp"

namespace opdiff {
namespace {

Handler check_trials(const Options& options, const Subjects& subjects) {
  return [&, trials = std::make_shared<TrialCache>(options)](const Job& job, Outbox& outbox) {
    answer_trial(trials->at(entry_of(job)), job, outbox, options, subjects);
  };
}

const Service check_service("check", check_trials);

}  // namespace

ExitCode check_command(const Options& options) {
  Run run(options);
  Selection selection(options);
  RunTally tally(run.infos(), run.used());
  run.report().expect({selection.named()});
  std::optional<TrialCache> trials;
  const Triage::Maker make = [&](const Entry& entry) {
    return (trials ? *trials : trials.emplace(options)).at(entry);
  };
  Triage triage;
  run.work({check_service, selection.count(), "trials", [&] { return selection.next(); }},
           [&](const Job& job, const Replies& replies) {
             Answers answers = answers_of(replies);
             // A worker that was lost sent no graph.
             for (const auto& [backend, reply] : replies) {
               if (!reply.loss || !run.report().is_wanted()) continue;
               answers[backend].result.graph = sketch_of(make(entry_of(job)));
             }
             triage.add(entry_of(job), answers);
             return record_trial(entry_of(job), answers, tally, run.report());
           });
  triage.finish(run, tally, options, make);
  return finish_trials(run, tally, options, Json::object());
}

}  // namespace opdiff
