#include "runner/trials.hpp"

#include <nlohmann/json.hpp>

#include "runner/console.hpp"
#include "runner/reports/outcome.hpp"

namespace opdiff {

void answer_trial(const Trial& trial, const Job& job, Outbox& outbox, const Options& options,
                  const Subjects& subjects) {
  Reference reference(trial, options.tolerance);
  reference.wants_statistics = wants_report(options);
  reference.is_shared = job.backends.size() > 1;
  const bool has_leader = !options.reference.empty();
  std::map<std::size_t, std::vector<Tensor>> outputs;
  // The reference backend's outputs went down with the worker that another backend crashed.
  if (has_leader && std::ranges::count(job.answered, 0) > 0 && subjects.contains(0)) {
    Result again = check(reference, subjects.at(0));
    if (!again.values.empty()) outputs[0] = std::move(again.values);
  }
  for (const std::size_t index : job.backends) {
    const bool follows = has_leader && index > 0;
    if (follows && outputs.contains(0)) reference.follow(outputs[0], options.reference);
    Answer answer{follows && !outputs.contains(0)
                      ? Result{.message = "the reference backend gave no outputs"}
                      : check(reference, subjects.at(index))};
    if (!answer.result.values.empty() && (reference.wants_statistics || has_leader)) {
      for (const auto& [other, values] : outputs)
        answer.distances[other] = distance_between(values, answer.result.values);
      outputs[index] = std::move(answer.result.values);
    }
    if (!reference.is_derived()) answer.result.reached.clear();
    if (!outbox.send(index, serialised(answer))) return;
  }
}

Answers answers_of(const Replies& replies) {
  Answers answers;
  for (const auto& [backend, reply] : replies) {
    if (reply.loss) {
      answers[backend].result = *reply.loss;
    } else {
      deserialise(reply.bytes, answers[backend]);
    }
  }
  return answers;
}

bool record_trial(const Entry& entry, const Answers& answers, RunTally& tally, Report& report) {
  tally.add(entry, answers);
  std::vector<Json> results;
  bool failed = false;
  for (const auto& [backend, answer] : answers) {
    failed = failed || is_failure(answer.result.status);
    const std::string& name = tally.infos[backend].name;
    results.push_back(result_json(entry, name, answer.result));
    if (is_failure(answer.result.status))
      results.back()["again"] = repeat_command(report.options(), entry.id, name);
  }
  report.add(entry.place, results);
  return failed;
}

ExitCode finish_trials(Run& run, const RunTally& tally, const Options& options, const Json& more,
                       const std::function<void()>& print_more) {
  Json summary = summary_json(tally, options);
  if (more.is_object()) summary.update(more);
  return run.finish(summary, [&] {
    print_summary(tally, options, run.seconds(), run.report().conclusion().is_success());
    if (print_more) print_more();
  });
}

}  // namespace opdiff
