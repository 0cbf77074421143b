#pragma once

// What a sweep has found on one backend. Findings on different inputs merge, in any order, to the
// same. Inputs go by their numbers in the `Space`.

#include "judge/verdict.hpp"
#include "sweep/measure.hpp"
#include "sweep/space.hpp"

namespace opdiff {

/// The first input with the largest ULP error.
struct Peak {
  double ulps = -1;
  std::uint64_t input = 0;

  void merge(const Peak& other) {
    if (other.ulps > ulps || (other.ulps == ulps && other.input < input)) *this = other;
  }
};

/// Some rejected inputs, and by how much their ranges would have to be wider.
struct Stretch {
  Patterns inputs;
  double ulps = 0;  ///< of the type that is computed in; infinite if no widening would do
  double absolute = 0;

  void merge(const Stretch& other);
};

struct Rejection {
  std::uint64_t input = 0;
  double got = 0;
  Range want;
  std::string cause;
};

struct Findings {
  /// A report lists this many ranges. More are kept, since merging may join some.
  static constexpr std::size_t ranges_shown = 64;
  static constexpr std::size_t ranges_kept = 1024;

  std::uint64_t values = 0;
  std::uint64_t rejected = 0;  ///< beyond the contract, and covered by no known issue
  std::uint64_t excused = 0;   ///< beyond it, and covered by one
  double worst_ratio = 0;
  Power power;  ///< all but its count
  UlpHistogram histogram{};
  std::map<std::uint64_t, Peak> binades;   ///< by their first inputs
  std::vector<Stretch> ranges;             ///< the first of them, with none accepted inside
  std::map<std::uint64_t, Stretch> spans;  ///< for each binade, from its first to its last
  std::optional<Rejection> first;
  std::set<std::string> needed;  ///< known issues
  std::set<std::string> reached;
  Route route = Route::native;
  std::set<std::string> libraries;
  /// A skip, or a failure that is not about single inputs.
  std::optional<Result> ended;

  void merge(const Findings& other);
  Peak peak() const;
};

/// The verdict, and for a failure, a message that names the inputs. `basis` is the contract's name.
Result result_of(const Findings& findings, const Space& space, const std::string& basis);

/// Entries for a known-issue file that cover what was rejected, one on each line. Empty if no
/// entry could.
std::string entries_for(const Findings& findings, const Space& space, const std::string& version);

}  // namespace opdiff
