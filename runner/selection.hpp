#pragma once

// Which trials a command line asks for.

#include "runner/job.hpp"
#include "runner/named.hpp"

namespace opdiff {

/// What the runner knows of a trial. Its indices are enough for a worker to make it again.
struct Entry {
  std::size_t case_index = 0;
  std::size_t trial_index = 0;
  std::string id;
  std::vector<std::string> tags;
  std::string view;
  std::int64_t place = 0;  ///< among the trials of the whole run, which is its job's number

  std::string name() const { return id.substr(0, id.find('/')); }
};

/// The catalogue, or the graph files named.
Cases cases_for(const Options& options);

/// The trials that the command line picks. Only those of one case are in memory at a time.
class Selection {
 public:
  /// Gives the indices of those of a case's trials that may be picked, in order.
  using Pick = std::vector<std::size_t> (*)(const std::vector<Trial>&);

  explicit Selection(const Options& options, Pick pick = nullptr);

  std::int64_t count() const { return starts_.back(); }
  /// With the filters that match no trial. Throws `Unavailable` if there is no trial at all.
  Named named() const;
  /// In the order of their places.
  void visit(const std::function<void(const Entry&)>& visitor) const;
  /// Each as a job, in the order in which they are best run.
  std::optional<Job> next();

 private:
  std::vector<Entry> entries_of(std::size_t case_index) const;

  const Options& options_;
  Pick pick_;
  Cases cases_;
  std::vector<std::string> unmatched_;
  std::vector<std::int64_t> starts_{0};  ///< the first place of each case, and then the count
  /// The cases that are still to run, from the back, each for its huge trials or for the others.
  std::vector<std::pair<std::size_t, bool>> passes_;
  std::vector<Job> ready_;
};

/// Of a job that `Selection::next` gave.
Entry entry_of(const Job& job);

/// Makes an entry's trial again, and keeps those of its case.
class TrialCache {
 public:
  explicit TrialCache(const Options& options) : options_(options), cases_(cases_for(options)) {}

  /// It is good until the next call.
  const Trial& at(const Entry& entry);

 private:
  const Options& options_;
  Cases cases_;
  std::optional<std::size_t> case_index_;
  std::vector<Trial> trials_;
};

}  // namespace opdiff
