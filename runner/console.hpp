#pragma once

// What the runner prints.

#include <chrono>

#include "runner/tally.hpp"

namespace opdiff {

/// A bar on a terminal. Elsewhere, a line for each tenth.
class Progress {
 public:
  explicit Progress(std::int64_t total) : total_(total) {}

  void update(const Counts& counts);
  /// Clears the bar, and gives the seconds that the run took.
  double finish() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t total_;
  std::int64_t shown_ = 0;
  Clock::time_point start_ = Clock::now();
};

/// Rows of cells, in columns that line up.
void print_table(const std::vector<std::vector<std::string>>& rows);

void print_summary(const RunTally& tally, const Options& options, double seconds);

/// The words for a verdict that is not the derived one. Empty if it is.
std::string verdict_note(const Options& options);

}  // namespace opdiff
