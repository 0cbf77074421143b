#pragma once

// What the runner prints of its own. report/text.hpp has the text of results.

#include "report/outcome.hpp"
#include "runner/cli/arguments.hpp"
#include "runner/workers/interrupt.hpp"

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

bool wants_colour();
/// Prints a line of the runner's own to standard error.
void complain(const std::string& message);
/// Prints what was left unjudged, and gives the exit code.
ExitCode announce(const Conclusion& conclusion);

}  // namespace opdiff
