#pragma once

// What the runner prints.

#include "runner/tally.hpp"

namespace opdiff {

/// A bar on a terminal. Elsewhere, a line for each tenth of a run that takes a while.
class Progress {
 public:
  /// The work ends after `total` units or `limit` seconds, whichever it has and comes first.
  Progress(const char* unit, std::optional<std::int64_t> total, std::optional<double> limit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Clears the bar.
  ~Progress();

  void update(std::int64_t done, std::int64_t failed, double seconds);

 private:
  const char* unit_;
  std::optional<std::int64_t> total_;
  std::optional<double> limit_;
  bool is_terminal_;
  double shown_at_ = 0;
  int shown_tenths_ = 0;
};

/// From here on, what cannot be printed is dropped, so that `| head` does not cost a run its files.
void outlive_readers();

/// Rows of cells, in columns that line up.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// Its last line is green only for a success.
void print_summary(const RunTally& tally, const Options& options, double seconds, bool is_success);

/// The words for a verdict that is not the derived one. Empty if it is.
std::string verdict_note(const Options& options);

}  // namespace opdiff
