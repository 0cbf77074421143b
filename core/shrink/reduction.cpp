
#include <chrono>

#include "shrink/edits.hpp"
#include "shrink/shrink.hpp"

namespace opdiff {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_candidates = 3000;
constexpr double most_seconds = 60;
/// For a race, which may not show each time.
constexpr int tries_alone = 3;
/// A candidate that takes this long is taken to hang. What is saved gets the whole --timeout.
constexpr double seconds_to_hang = 2;
/// What a candidate for any other failure may take beyond what the failure took.
constexpr double seconds_to_compile = 10;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

Reduction reduce(const MaterialisedTrial& trial, const Result& failure, const RunCandidate& run,
                 double timeout, bool rename) {
  const bool hangs = failure.status == Status::timeout;
  Reduction found{trial, failure};
  double limit = std::min(timeout, seconds_to_hang);
  for (int attempt = 1; !hangs; ++attempt) {
    const Clock::time_point start = Clock::now();
    const std::optional<Result> again = run(trial, std::min(timeout, most_seconds), true);
    if (!again || again->status == Status::timeout) return {trial, failure};
    limit = std::min(timeout, seconds_to_compile + (5 * seconds_since(start)));
    // Damage to the heap, for one, ends a new process in another way than an old one.
    found.fails_alone = is_failure(again->status);
    if (found.fails_alone) found.result = *again;
    if (found.fails_alone) break;
    if (attempt == tries_alone) return found;
  }

  // A library's caches may let one candidate spoil the next. Then each needs a process of its own.
  int candidates = 0;
  for (const bool fresh : {false, true}) {
    const Clock::time_point begun = Clock::now();
    const Shrunk shrunk = shrink(trial, found.result, [&](const MaterialisedTrial& candidate) {
      const bool is_spent = ++candidates > most_candidates || seconds_since(begun) > most_seconds;
      return is_spent ? std::nullopt : run(candidate, limit, fresh);
    });
    const MaterialisedTrial small = rename ? with_operand_names(shrunk.trial) : shrunk.trial;
    const std::optional<Result> result = run(small, hangs ? timeout : limit, true);
    if (result && shows(*result, symptom_of(shrunk.result))) {
      const std::string only_when = sentence_of(conditions_of(small, shrunk.needs_dtypes));
      return {small, *result, shrunk.is_minimal ? only_when : "", shrunk.is_minimal, true};
    }
    if (!result || hangs) break;
    candidates = 0;
  }
  return found;
}

}  // namespace opdiff
