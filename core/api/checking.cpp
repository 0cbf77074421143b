#include "api/checking.hpp"

#include "report/text.hpp"
#include "tensor/text.hpp"
#include "trial/covering.hpp"
#include "trial/selection.hpp"

namespace opdiff {

TestedBackend BackendState::loaded() {
  if (make && !own) own = make({});
  require(!make || own, "the function that makes the backend '{}' gave null", name);
  TestedBackend made(make ? *own : pool.get(name));
  made.known = issues_for(known, backend_name(name), made.description);
  return made;
}

void for_each_trial(const Cases& cases, const std::string& name, const CheckOptions& options,
                    const std::function<void(const Trial&)>& visit) {
  for (const std::string& tag : options.tags) {
    if (std::ranges::count(all_tags(), tag) == 0) throw unknown_name("tag", tag, all_tags());
  }
  const TrialFilter filter{{options.filter}, options.tags};
  for (std::size_t index = 0; index < cases.all().size(); ++index) {
    const std::string& own = cases.all()[index].data().name;
    if ((!name.empty() && own != name) || !filter.may_take(own)) continue;
    for (const Trial& trial : trials_of(cases, index, options.level, options.seed)) {
      if (filter.takes(trial.id, trial.tags)) visit(trial);
    }
  }
}

TrialResult plain_result(const TrialId& id, const std::string& backend, const Result& result) {
  return {id.text(),
          backend,
          result.status,
          result.worst_ratio,
          to_string(result.cause),
          details_of({result}),
          result.blind,
          result.resolution,
          result.grade};
}

TrialResult run_plainly(const Trial& trial, const std::string& backend,
                        const TestedBackend& loaded) {
  Reference reference(trial);
  reference.wants_statistics = false;
  return plain_result(trial.id, backend, check(reference, loaded));
}

CheckResult collect(const std::string& backend, std::uint64_t seed,
                    const std::function<void(std::vector<TrialResult>&)>& work) {
  CheckResult result{.seed = seed};
  try {
    work(result.trials);
  } catch (const Unavailable& error) {
    result.trials.push_back({.message = backend + " is unavailable: " + error.what()});
  }
  return result;
}

}  // namespace opdiff
