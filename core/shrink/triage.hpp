#pragma once

// From one backend's failures to a short list of bugs, each shrunk once.

#include "shrink/deduplication.hpp"
#include "shrink/shrink.hpp"
#include "trial/selection.hpp"

namespace opdiff {

struct Failure {
  TrialEntry entry;
  Result result;
  std::vector<std::string> right_on;  ///< the backends that pass it
};

struct Bug {
  Failure first;
  std::int64_t count = 0;                 ///< of the failures that it stands for
  std::optional<Reduction> reduction;     ///< none if it is too large
  std::optional<BugSignature> signature;  ///< none if it was not shrunk
  std::size_t nodes = 0;                  ///< before shrinking
  std::set<std::string> other_ops;        ///< of the family that it stands for
};

/// What shrinking has found, in lines that follow the failure's own message.
std::string findings_text(const Bug& bug);

struct Shrinking {
  std::function<Trial(const TrialEntry&)> make;
  RunCandidate run;
  std::function<bool()> may_shrink;
  double timeout = 0;
  bool renames_inputs = false;  ///< as `reduce` can
};

class Triage {
 public:
  /// The failures that look alike. Only the first few are kept, whatever the length of the run.
  struct Bucket {
    std::int64_t count = 0;
    std::map<std::int64_t, Failure> first;  ///< by place
  };

  void add(Failure failure);
  std::vector<Bug> bugs(const Shrinking& shrinking) const;

 private:
  std::map<Symptom, Bucket> buckets_;
};

}  // namespace opdiff
