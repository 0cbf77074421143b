#pragma once

// From a run's failures to a short list of bugs, each shrunk and saved once.

#include "runner/run.hpp"
#include "shrink/fault.hpp"

namespace opdiff {

class Triage {
 public:
  /// Makes an entry's trial again.
  using Maker = std::function<Trial(const Entry&)>;

  /// The failures that look alike. Only the first few are kept, whatever the length of the run.
  struct Pile {
    std::int64_t count = 0;
    std::map<std::int64_t, FailureGroup> first;  ///< by place
  };

  void add(const Entry& entry, const Answers& answers);
  /// Shrinks and saves each bug, tells the report, and makes the bugs the tally's failures.
  void finish(Run& run, RunTally& tally, const Options& options, const Maker& make) const;

 private:
  std::map<std::size_t, std::map<Symptom, Pile>> piles_;  ///< by backend
};

}  // namespace opdiff
