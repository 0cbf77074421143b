#pragma once

// Results as text. The runner, JUnit and the embedded checks all print them through this.

#include "report/head.hpp"

namespace opdiff {

/// A heading such as "FAIL  ID  BACKEND", and under it the details.
std::string result_text(Status status, const TrialId& id, const std::string& backend,
                        const std::string& details, bool in_colour = false);
/// What a pass rests on, in lines that go before its message.
std::string basis_text(const Result& result, const Contract& contract);
/// A record's message. For a failure, also what ran, `notes`, and how to repeat it.
std::string details_of(const Record& record, const std::string& notes = "");
/// A note for the first of `count` failures. Empty for one.
std::string more_alike(std::int64_t count, std::string_view cause);

/// Such as "120 pass, 8 known".
std::string counts_text(const Counts& counts);

using Rows = std::vector<std::vector<std::string>>;
/// In columns that line up.
std::string table_text(const Rows& rows);

/// A paragraph for each known issue that a run reached and did not need.
std::string unneeded_text(const Head& head);

/// Failures that are printed as one.
struct FailureGroup {
  Record first;
  std::int64_t count = 0;
  std::vector<std::string> right_on;  ///< the backends that pass the first
};

std::vector<std::string> backends_that_pass(const Records& records);

/// What the summary of a run needs beyond its head. It takes records in any order.
class Summary {
 public:
  void add(const Records& records);
  /// Puts distinct bugs in the place of a backend's groups, which are by name and cause.
  void replace_failures(const std::string& backend, const std::vector<FailureGroup>& bugs);

  std::int64_t trials() const { return trials_; }
  Counts total() const;
  std::string failures_text(bool in_colour) const;
  /// All of the summary. Its last line is green only for a success.
  std::string text(const Head& head, bool is_success, bool in_colour) const;

 private:
  struct Backend {
    std::map<std::string, Counts> by_name;
    std::map<std::pair<std::string, Cause>, FailureGroup> failures;
    /// For each name, the first result that is no failure, but left something unjudged.
    std::map<std::string, Record> caveats;
    CountsByName skips;  ///< by reason
  };

  std::string caveats_text(const Named& named) const;
  std::string skips_text() const;

  std::int64_t trials_ = 0;
  std::map<std::string, Backend> backends_;
};

}  // namespace opdiff
