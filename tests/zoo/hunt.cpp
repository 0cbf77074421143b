#include "tests/zoo/hunt.hpp"

#include "execute/check.hpp"
#include "trial/covering.hpp"

namespace opdiff::zoo {
namespace {

// Each trial gets a new backend, so a fault that needs an earlier call must be shown by one trial
// alone, as it must when trials are shared among workers.
void run(const Trial& trial, const std::vector<Outcome*>& outcomes) {
  Reference reference(trial);
  for (Outcome* outcome : outcomes) {
    const Specimen& specimen = *outcome->specimen;
    const auto backend = specimen.traits.backend(specimen, outcome->faulty);
    Result result = check(reference, TestedBackend(*backend));
    if (result.status == Status::skip) outcome->skipped = result.message;
    if (result.status == Status::pass && result.libraries.contains(own_library))
      outcome->passed.push_back(trial.id.text());
    if (!is_failure(result.status)) continue;
    outcome->failed = trial.id.text();
    outcome->failure = std::move(result);
  }
}

}  // namespace

std::vector<Outcome> hunt(const Specimens& specimens, const std::vector<bool>& switches,
                          Level level, std::uint64_t seed) {
  std::vector<Outcome> outcomes;
  for (const Specimen& specimen : specimens) {
    for (const bool faulty : switches) outcomes.push_back({&specimen, faulty});
  }
  const Cases& cases = catalogue();
  for (std::size_t index = 0; index < cases.all().size(); ++index) {
    std::vector<Outcome*> open;
    for (Outcome& outcome : outcomes) {
      if (outcome.specimen->op == cases.all()[index].data().name) open.push_back(&outcome);
    }
    if (open.empty()) continue;
    for (const Trial& trial : trials_of(cases, index, level, seed)) {
      std::erase_if(open, [](const Outcome* outcome) { return !outcome->failed.empty(); });
      if (open.empty()) break;
      if (level != Level::huge || std::ranges::count(trial.tags, "huge") > 0) run(trial, open);
    }
  }
  return outcomes;
}

}  // namespace opdiff::zoo
