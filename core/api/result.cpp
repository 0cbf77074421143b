#include <ostream>

#include "report/text.hpp"

namespace opdiff {

bool TrialResult::ok() const { return status == Status::pass || status == Status::known; }

std::int64_t CheckResult::count(Status status) const {
  return std::ranges::count(trials, status, &TrialResult::status);
}

bool CheckResult::ok() const {
  return std::ranges::any_of(trials, &TrialResult::ok) &&
         std::ranges::none_of(trials, is_failure, &TrialResult::status);
}

std::ostream& operator<<(std::ostream& out, const TrialResult& result) {
  return out << result_text(result.status, result.id, result.backend, result.message);
}

std::ostream& operator<<(std::ostream& out, const CheckResult& result) {
  if (result.trials.empty()) return out << "no trial matches";
  const bool failed = std::ranges::any_of(result.trials, is_failure, &TrialResult::status);
  // With no id, it is the reason why no trial could start.
  if (!failed && result.trials[0].id.empty() && !result.ok())
    return out << result.trials[0].message;
  std::map<std::pair<std::string, std::string>, std::vector<const TrialResult*>> groups;
  for (const TrialResult& trial : result.ok() ? std::span<const TrialResult>{} : result.trials) {
    if (failed && !is_failure(trial.status)) continue;
    groups[{TrialId(trial.id).name(), trial.cause}].push_back(&trial);
  }
  for (const auto& [key, group] : groups) {
    TrialResult first = *group[0];
    if (failed) first.message += more_alike(std::ssize(group), first.cause);
    out << first << '\n';
  }
  Counts counts;
  for (const TrialResult& trial : result.trials) ++counts[trial.status];
  return out << "seed " << result.seed << ": " << counts_text(counts);
}

}  // namespace opdiff
