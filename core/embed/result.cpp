#include "check/result.hpp"

#include <fmt/ostream.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

namespace opdiff {
namespace {

std::string shouted(Status status) {
  std::string word = to_string(status);
  if (is_failure(status)) std::ranges::transform(word, word.begin(), ::toupper);
  return word;
}

}  // namespace

const char* to_string(Status status) { return status_names[static_cast<std::size_t>(status)]; }

bool TrialResult::ok() const { return status == Status::pass || status == Status::known; }

std::int64_t CheckResult::count(Status status) const {
  return std::ranges::count(trials, status, &TrialResult::status);
}

bool CheckResult::ok() const {
  return std::ranges::any_of(trials, &TrialResult::ok) &&
         std::ranges::none_of(trials, is_failure, &TrialResult::status);
}

std::ostream& operator<<(std::ostream& out, const TrialResult& result) {
  out << shouted(result.status);
  for (const std::string& part : {result.id, result.backend}) {
    if (!part.empty()) out << "  " << part;
  }
  if (!result.message.empty()) out << "\n  ";
  for (const char letter : result.message) out << letter << (letter == '\n' ? "  " : "");
  return out;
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
    groups[{trial.id.substr(0, trial.id.find('/')), trial.cause}].push_back(&trial);
  }
  for (const auto& [key, group] : groups) {
    out << *group[0] << '\n';
    if (failed && group.size() > 1) {
      fmt::print(out, "  {} more trials of this name have the same cause: {}\n", group.size() - 1,
                 key.second);
    }
  }
  std::vector<std::string> counts;
  for (std::size_t i = 0; i < status_names.size(); ++i) {
    const auto status = static_cast<Status>(i);
    if (const std::int64_t count = result.count(status); count > 0)
      counts.push_back(fmt::format("{} {}", count, shouted(status)));
  }
  fmt::print(out, "seed {}: {}", result.seed, fmt::join(counts, ", "));
  return out;
}

}  // namespace opdiff
