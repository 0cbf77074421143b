#include "runner/selection.hpp"

#include "cases/catalogue.hpp"
#include "catalogue/covering.hpp"
#include "catalogue/file_case.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

bool any_filter(const Options& options, const std::function<bool(const std::string&)>& test) {
  return options.filters.empty() || std::ranges::any_of(options.filters, test);
}

/// Whether an id with this name could match, by the plain start of the pattern.
bool may_match(const std::string& pattern, const std::string& name) {
  const std::string plain = pattern.substr(0, pattern.find_first_of("*?[\\"));
  return plain.starts_with(name + "/") || (name + "/").starts_with(plain);
}

}  // namespace

Cases cases_for(const Options& options) {
  Cases cases = options.operands.empty() ? catalogue() : Cases{};
  add_graph_files(cases, {options.operands.begin(), options.operands.end()}, options.dims);
  return cases;
}

std::vector<Entry> select_trials(const Cases& cases, const Options& options) {
  std::vector<Entry> entries;
  for (std::size_t c = 0; c < cases.all().size(); ++c) {
    const std::string& name = cases.all()[c].data().name;
    if (!any_filter(options, [&](const auto& pattern) { return may_match(pattern, name); }))
      continue;
    const std::vector<Trial> trials = trials_of(cases, c, options.level, options.seed);
    for (std::size_t t = 0; t < trials.size(); ++t) {
      const Trial& trial = trials[t];
      const auto has = [&](const std::string& tag) {
        return std::ranges::count(trial.tags, tag) > 0;
      };
      if (any_filter(options,
                     [&](const auto& pattern) { return matches_glob(pattern, trial.id); }) &&
          std::ranges::all_of(options.tags, has)) {
        entries.push_back({c, t, trial.id, trial.tags, trial.view});
      }
    }
  }
  return entries;
}

}  // namespace opdiff
