#pragma once

// Verdicts, as plain values that any test framework can take.

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace opdiff {

/// See docs/reference.md. Only the runner, which has worker processes, gives the last two.
enum class Status : std::uint8_t { pass, known, inconclusive, skip, partial, fail, crash, timeout };

const char* to_string(Status status);

/// What came of one trial.
struct TrialResult {
  std::string id;
  std::string backend;  ///< or the kernel's name
  Status status = Status::skip;
  double worst_ratio = 0;  ///< the largest error over its bound
  std::string cause;       ///< of a failure, such as "beyond the bound"
  std::string message;     ///< the details of a failure, or why nothing was judged
  double blind = 0;        ///< the share of elements that the check could not judge
  double resolution = 0;   ///< the least relative error of a whole output that it would catch
  std::string grade;       ///< the contract's grade that it needed, such as "operands"

  /// Whether it was judged, and is `pass` or `known`.
  bool ok() const;
};

/// What came of many trials.
struct CheckResult {
  std::vector<TrialResult> trials;
  std::uint64_t seed = 1;

  std::int64_t count(Status status) const;
  /// Whether something was judged, and nothing failed.
  bool ok() const;
};

/// In the runner's words.
std::ostream& operator<<(std::ostream& out, const TrialResult& result);
/// The first failure of each name and cause, or why nothing was judged, and then the counts.
std::ostream& operator<<(std::ostream& out, const CheckResult& result);

}  // namespace opdiff
#pragma GCC visibility pop
