#pragma once

// Which trials a run asks for, and in what order they are best run.

#include "trial/case.hpp"
#include "trial/trial.hpp"

namespace opdiff {

inline constexpr std::array level_names{"quick", "full", "huge"};
inline const char* to_string(Level level) { return level_names[static_cast<std::size_t>(level)]; }

struct TrialFilter {
  std::vector<std::string> globs;  ///< on the id. One must match, if there are any
  std::vector<std::string> tags;   ///< a trial must have all
  Level level = Level::quick;
  std::uint64_t seed = 1;

  bool takes(const TrialId& id, const std::vector<std::string>& own_tags = {}) const;
  /// Whether an id with this name could match, by the plain starts of the globs.
  bool may_take(const std::string& name) const;
};

/// A trial without its graph. Its indices are enough to make it again.
struct TrialEntry {
  std::size_t case_index = 0;
  std::size_t trial_index = 0;
  TrialId id;
  std::vector<std::string> tags;
  std::string view;
  std::int64_t place = 0;  ///< among the trials of the whole run, in all its shards
};

/// Makes the trials of one case at a time, and keeps them.
class TrialCache {
 public:
  TrialCache(Cases cases, TrialFilter filter)
      : cases_(std::move(cases)), filter_(std::move(filter)) {}

  /// It is good until the next call.
  const Trial& at(const TrialEntry& entry);

 protected:
  Cases cases_;
  TrialFilter filter_;

 private:
  std::optional<std::size_t> case_index_;
  std::vector<Trial> trials_;
};

class Selection : public TrialCache {
 public:
  /// Gives the indices of those of a case's trials that may be picked, in order.
  using Pick = std::vector<std::size_t> (*)(const std::vector<Trial>&);

  Selection(Cases cases, const TrialFilter& filter, Pick pick = nullptr);

  std::int64_t count() const { return starts_.back(); }
  /// The globs that match no trial. Throws `Unavailable` if there is no trial at all.
  const std::vector<std::string>& unmatched() const;
  /// In the order of their places.
  void visit(const std::function<void(const TrialEntry&)>& visitor) const;
  /// Each once, in the order in which they are best run.
  std::optional<TrialEntry> next();

 private:
  std::vector<TrialEntry> entries_of(std::size_t case_index) const;

  Pick pick_;
  std::vector<std::string> unmatched_;
  std::vector<std::int64_t> starts_{0};  ///< the first place of each case, and then the count
  /// The cases that are still to run, from the back, each for its huge trials or for the others.
  std::vector<std::pair<std::size_t, bool>> passes_;
  std::vector<TrialEntry> ready_;
};

}  // namespace opdiff
