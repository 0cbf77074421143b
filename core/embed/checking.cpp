#include "embed/checking.hpp"

#include <fmt/ranges.h>

#include "catalogue/covering.hpp"
#include "tensor/text.hpp"

namespace opdiff {

Subject BackendState::subject() {
  if (make && !own) own = make({});
  require(!make || own, "the function that makes the backend '{}' gave null", name);
  Subject made(make ? *own : pool.get(name));
  made.known = issues_for(known, backend_name(name), made.description);
  return made;
}

void for_each_trial(const Cases& cases, const std::string& name, const CheckOptions& options,
                    const std::function<void(const Trial&)>& visit) {
  for (const std::string& tag : options.tags) {
    if (std::ranges::count(all_tags(), tag) == 0) throw unknown_name("tag", tag, all_tags());
  }
  for (std::size_t index = 0; index < cases.all().size(); ++index) {
    if (!name.empty() && cases.all()[index].data().name != name) continue;
    for (const Trial& trial : trials_of(cases, index, options.level, options.seed)) {
      const auto has = [&](const std::string& tag) { return has_tag(trial, tag); };
      if (matches_glob(options.filter, trial.id) && std::ranges::all_of(options.tags, has))
        visit(trial);
    }
  }
}

TrialResult plain_result(const std::string& id, const std::string& backend, const Result& result) {
  TrialResult plain{id,           backend,        result.status, result.worst_ratio,
                    result.cause, result.message, result.blind,  result.resolution,
                    result.grade};
  if (is_failure(result.status) && !result.libraries.empty())
    plain.message += fmt::format("\nran on: {}", fmt::join(result.libraries, ", "));
  return plain;
}

TrialResult run_plainly(const Trial& trial, const std::string& backend, const Subject& subject) {
  Reference reference(trial);
  reference.wants_statistics = false;
  return plain_result(trial.id, backend, check(reference, subject));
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
