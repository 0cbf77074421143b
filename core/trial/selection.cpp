#include "trial/selection.hpp"

#include <fmt/ranges.h>

#include "opdiff/backend.hpp"
#include "tensor/text.hpp"
#include "trial/covering.hpp"

namespace opdiff {
namespace {

bool is_huge(const TrialEntry& entry) { return has_tag(entry.tags, "huge"); }

}  // namespace

bool TrialFilter::takes(const TrialId& id, const std::vector<std::string>& own_tags) const {
  const auto matches = [&](const std::string& glob) { return matches_glob(glob, id.text()); };
  const auto has = [&](const std::string& tag) { return has_tag(own_tags, tag); };
  return (globs.empty() || std::ranges::any_of(globs, matches)) && std::ranges::all_of(tags, has);
}

bool TrialFilter::may_take(const std::string& name) const {
  return globs.empty() || std::ranges::any_of(globs, [&](const std::string& glob) {
           const std::string plain = glob.substr(0, glob.find_first_of("*?[\\"));
           return plain.starts_with(name + "/") || (name + "/").starts_with(plain);
         });
}

const Trial& TrialCache::at(const TrialEntry& entry) {
  if (entry.case_index != case_index_) {
    trials_ = trials_of(cases_, entry.case_index, filter_.level, filter_.seed);
    case_index_ = entry.case_index;
  }
  const Trial& trial = trials_.at(entry.trial_index);
  require(trial.id == entry.id, "the input of {} has changed since the run began", entry.id);
  return trial;
}

Selection::Selection(Cases cases, const TrialFilter& filter, Pick pick)
    : TrialCache(std::move(cases), filter), pick_(pick), unmatched_(filter.globs) {
  for (std::size_t c = 0; c < cases_.all().size(); ++c) {
    const std::vector<TrialEntry> entries = entries_of(c);
    starts_.push_back(starts_.back() + std::ssize(entries));
    for (const TrialEntry& entry : entries)
      std::erase_if(unmatched_,
                    [&](const auto& glob) { return matches_glob(glob, entry.id.text()); });
    // The slowest cases, the scenarios, are the catalogue's last. Begun first, they leave no tail.
    if (!std::ranges::all_of(entries, is_huge)) passes_.emplace_back(c, false);
    if (std::ranges::any_of(entries, is_huge)) passes_.emplace(passes_.begin(), c, true);
  }
}

std::vector<TrialEntry> Selection::entries_of(std::size_t case_index) const {
  if (!filter_.may_take(cases_.all()[case_index].data().name)) return {};
  const std::vector<Trial> trials = trials_of(cases_, case_index, filter_.level, filter_.seed);
  std::vector<TrialEntry> entries;
  const std::vector<std::size_t> picked =
      pick_ != nullptr ? pick_(trials) : std::vector<std::size_t>{};
  for (std::size_t t = 0; t < trials.size(); ++t) {
    const Trial& trial = trials[t];
    if (pick_ != nullptr && !std::ranges::binary_search(picked, t)) continue;
    if (!filter_.takes(trial.id, trial.tags)) continue;
    entries.push_back({case_index, t, trial.id, trial.tags, trial.view,
                       starts_[case_index] + std::ssize(entries)});
  }
  return entries;
}

const std::vector<std::string>& Selection::unmatched() const {
  if (count() > 0) return unmatched_;
  throw Unavailable(
      fmt::format("no trial matches{}; `runner list cases` gives their ids",
                  unmatched_.empty() ? "" : fmt::format(" '{}'", fmt::join(unmatched_, "' or '"))));
}

void Selection::visit(const std::function<void(const TrialEntry&)>& visitor) const {
  for (std::size_t c = 0; c < cases_.all().size(); ++c)
    std::ranges::for_each(entries_of(c), visitor);
}

std::optional<TrialEntry> Selection::next() {
  if (ready_.empty()) {
    if (passes_.empty()) return std::nullopt;
    const auto [case_index, huge] = passes_.back();
    passes_.pop_back();
    ready_ = entries_of(case_index);
    std::erase_if(ready_, [huge](const TrialEntry& entry) { return is_huge(entry) != huge; });
    std::ranges::reverse(ready_);
  }
  TrialEntry entry = std::move(ready_.back());
  ready_.pop_back();
  return entry;
}

}  // namespace opdiff
