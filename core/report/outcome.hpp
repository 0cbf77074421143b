#pragma once

// What a run's results come to. The exit code, JUnit and the page all take it from here.

#include "report/head.hpp"

namespace opdiff {

struct Conclusion {
  bool failed = false;
  std::vector<std::string> gaps;      ///< why results are missing, as sentences
  std::vector<std::string> unjudged;  ///< what was named and not judged, as messages

  bool is_success() const { return !failed && gaps.empty() && unjudged.empty(); }
  /// The gaps, and then what was not judged.
  std::vector<std::string> sentences() const;
};

/// Takes results one at a time, and keeps little of them.
class Outcome {
 public:
  /// One for each run that the results come from.
  explicit Outcome(std::vector<Named> named) : named_(std::move(named)) {}

  void add(const Record& record);
  /// A shard answers only for what no other shard's results could make up for.
  Conclusion conclusion(const Head& head) const;

 private:
  /// What one backend made of a named file.
  struct File {
    bool judged = false;   ///< some trial, at least in part
    bool whole = false;    ///< some trial
    std::string declined;  ///< why a dense trial, or some of its nodes, did not run
    /// For each size with dense trials: nothing once one was judged whole, or else why none was.
    std::map<std::string, std::optional<std::string>> sizes;

    void add(const Record& record);
    std::optional<std::string> shortfall(bool allow_partial, bool is_shard) const;
  };

  struct Backend {
    bool judged = false;
    std::set<std::string> filters;  ///< those that match a judged result
    std::map<std::string, File> files;
  };

  using Backends = std::map<std::string, Backend>;

  static std::vector<std::string> unjudged_of(const Named& named, Backends backends, bool is_shard);

  std::vector<Named> named_;
  Backends backends_;
  bool failed_ = false;
};

}  // namespace opdiff
