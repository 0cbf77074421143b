#include "runner/commands/trials.hpp"

#include "runner/workers/archive.hpp"

namespace opdiff {

Work trials_of(Selection& selection, const Service& service, Run& run) {
  run.head.named[0].unmatched = selection.unmatched();
  const auto jobs = [&]() -> std::optional<Job> {
    const std::optional<TrialEntry> entry = selection.next();
    if (!entry) return std::nullopt;
    // A case stays with one worker, which then has its graphs and kernels at hand. Each huge trial
    // counts on the memory that it finds free.
    return Job{entry->place, saved(*entry), {}, entry->case_index, has_tag(entry->tags, "huge")};
  };
  return {service, saved(run.spec.graphs, run.spec.filter), selection.count(), "trials", jobs};
}

std::function<const Trial&(const Job&)> trial_source(const std::string& setup) {
  const auto [graphs, filter] = loaded<std::pair<GraphFiles, TrialFilter>>(setup);
  return [trials = std::make_shared<TrialCache>(cases_of(graphs), filter)](
             const Job& job) -> const Trial& { return trials->at(loaded<TrialEntry>(job.bytes)); };
}

void check_on_each(const Trial& trial, const Job& job, const Loaded& loaded,
                   const std::function<bool(std::size_t, Record&)>& send) {
  Reference reference(trial, loaded.choice.tolerance);
  reference.wants_statistics = loaded.choice.wants_statistics;
  reference.is_shared = job.backends.size() > 1;
  const bool has_leader = !loaded.choice.reference.empty();
  std::map<std::size_t, std::vector<Tensor>> outputs;
  // The reference backend's outputs went down with the worker that another backend crashed.
  if (has_leader && std::ranges::count(job.answered, 0) > 0 && loaded.backends.contains(0)) {
    Result again = check(reference, loaded.backends.at(0));
    if (!again.values.empty()) outputs[0] = std::move(again.values);
  }
  for (const std::size_t index : job.backends) {
    const bool follows = has_leader && index > 0;
    if (follows && outputs.contains(0)) reference.follow(outputs[0], loaded.choice.reference);
    Record record{follows && !outputs.contains(0)
                      ? Result{.message = "the reference backend gave no outputs"}
                      : check(reference, loaded.backends.at(index))};
    if (!record.values.empty() && (reference.wants_statistics || has_leader)) {
      for (const auto& [other, values] : outputs)
        record.distances[other] = distance_between(values, record.values);
      outputs[index] = record.values;
    }
    if (!reference.is_derived()) record.reached.clear();
    if (!send(index, record)) return;
  }
}

}  // namespace opdiff
