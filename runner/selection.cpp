#include "runner/selection.hpp"

#include <fmt/ranges.h>

#include "cases/catalogue.hpp"
#include "catalogue/covering.hpp"
#include "runner/archive.hpp"
#include "runner/file_cases.hpp"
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

bool has_tag(const std::vector<std::string>& tags, const std::string& tag) {
  return std::ranges::count(tags, tag) > 0;
}

bool is_huge(const Entry& entry) { return has_tag(entry.tags, "huge"); }

}  // namespace

template <class Archive>
void serialize(Archive& archive, Entry& x) {
  archive(x.case_index, x.trial_index, x.id, x.tags, x.view, x.place);
}

Cases cases_for(const Options& options) {
  Cases cases = options.operands.empty() ? catalogue() : Cases{};
  add_named_files(cases, options);
  return cases;
}

Selection::Selection(const Options& options, Pick pick)
    : options_(options), pick_(pick), cases_(cases_for(options)), unmatched_(options.filters) {
  for (std::size_t c = 0; c < cases_.all().size(); ++c) {
    const std::vector<Entry> entries = entries_of(c);
    starts_.push_back(starts_.back() + std::ssize(entries));
    for (const Entry& entry : entries)
      std::erase_if(unmatched_,
                    [&](const auto& pattern) { return matches_glob(pattern, entry.id); });
    // The slowest cases, the scenarios, are the catalogue's last. Begun first, they leave no tail.
    if (!std::ranges::all_of(entries, is_huge)) passes_.emplace_back(c, false);
    if (std::ranges::any_of(entries, is_huge)) passes_.emplace(passes_.begin(), c, true);
  }
}

std::vector<Entry> Selection::entries_of(std::size_t case_index) const {
  const std::string& name = cases_.all()[case_index].data().name;
  if (!any_filter(options_, [&](const auto& pattern) { return may_match(pattern, name); }))
    return {};
  const std::vector<Trial> trials = trials_of(cases_, case_index, options_.level, options_.seed);
  std::vector<Entry> entries;
  const std::vector<std::size_t> picked =
      pick_ != nullptr ? pick_(trials) : std::vector<std::size_t>{};
  for (std::size_t t = 0; t < trials.size(); ++t) {
    if (pick_ != nullptr && !std::ranges::binary_search(picked, t)) continue;
    const Trial& trial = trials[t];
    if (any_filter(options_,
                   [&](const auto& pattern) { return matches_glob(pattern, trial.id); }) &&
        std::ranges::all_of(options_.tags,
                            [&](const auto& tag) { return has_tag(trial.tags, tag); })) {
      entries.push_back({case_index, t, trial.id, trial.tags, trial.view,
                         starts_[case_index] + std::ssize(entries)});
    }
  }
  return entries;
}

Named Selection::named() const {
  if (count() == 0) {
    throw Unavailable(fmt::format(
        "no trial matches{}; `runner list cases` gives their ids",
        unmatched_.empty() ? "" : fmt::format(" '{}'", fmt::join(unmatched_, "' or '"))));
  }
  Named named = named_by(options_);
  named.unmatched = unmatched_;
  return named;
}

void Selection::visit(const std::function<void(const Entry&)>& visitor) const {
  for (std::size_t c = 0; c < cases_.all().size(); ++c)
    std::ranges::for_each(entries_of(c), visitor);
}

std::optional<Job> Selection::next() {
  if (ready_.empty()) {
    if (passes_.empty()) return std::nullopt;
    const auto [case_index, huge] = passes_.back();
    passes_.pop_back();
    for (const Entry& entry : entries_of(case_index)) {
      // A case stays with one worker, which then has its graphs and kernels at hand. Each huge
      // trial counts on the memory that it finds free.
      if (is_huge(entry) == huge)
        ready_.push_back({entry.place, saved(entry), {}, case_index, huge});
    }
    std::ranges::reverse(ready_);
  }
  Job job = std::move(ready_.back());
  ready_.pop_back();
  return job;
}

Entry entry_of(const Job& job) {
  Entry entry;
  load_into(job.bytes, entry);
  return entry;
}

const Trial& TrialCache::at(const Entry& entry) {
  if (entry.case_index != case_index_) {
    trials_ = trials_of(cases_, entry.case_index, options_.level, options_.seed);
    case_index_ = entry.case_index;
  }
  const Trial& trial = trials_.at(entry.trial_index);
  require(trial.id == entry.id, "the input of {} has changed since the run began", entry.id);
  return trial;
}

}  // namespace opdiff
