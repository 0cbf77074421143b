#pragma once

// What a sweep has found on one backend. Findings on different inputs merge, in any order, to the
// same. Inputs go by their numbers in the `Space`, until `in_patterns` readies them for a report.

#include "judge/verdict.hpp"
#include "sweep/measure.hpp"
#include "sweep/space.hpp"

namespace opdiff {

/// The first input with the largest ULP error.
struct Peak {
  double ulps = -1;
  std::uint64_t input = 0;
  std::string text;

  void merge(const Peak& other) {
    if (other.ulps > ulps || (other.ulps == ulps && other.input < input)) *this = other;
  }
};

/// The inputs whose first operand has one sign and exponent.
struct Binade {
  Patterns inputs;
  double ulps = -1;  ///< the largest error
  std::string text;  ///< of the first input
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
  Cause cause = Cause::none;
};

struct SweepFindings {
  /// A report lists this many ranges. More are kept, since merging may join some.
  static constexpr std::size_t ranges_shown = 64;
  static constexpr std::size_t ranges_kept = 1024;

  std::uint64_t values = 0;
  std::uint64_t rejected = 0;  ///< beyond the contract, and covered by no known issue
  std::uint64_t excused = 0;   ///< beyond it, and covered by one
  double worst_ratio = 0;
  Power power;  ///< all but its count
  bool is_sample = false;
  Peak peak;
  std::map<double, std::uint64_t> histogram;  ///< of ULP errors, by the bins' upper ends
  std::vector<Binade> binades;                ///< in order
  bool ranges_cut = false;
  std::vector<Stretch> ranges;             ///< the first of them, with none accepted inside
  std::map<std::uint64_t, Stretch> spans;  ///< for each binade, from its first to its last
  std::optional<Rejection> first;
  std::set<std::string> needed;  ///< known issues
  std::set<std::string> reached;
  Route route = Route::native;
  std::set<std::string> libraries;
  /// A skip, or a failure that is not about single inputs.
  std::optional<Result> ended;

  void merge(const SweepFindings& other);
  /// The binade that starts at this input. It is added if it is new.
  Binade& binade(std::uint64_t first_input);
  /// To as many as a report lists.
  void cut_ranges();
};

/// With bit patterns in place of the inputs' numbers, and with their texts.
SweepFindings in_patterns(SweepFindings findings, const Space& space);

/// The verdict, and for a failure, a message that names the inputs. `basis` is the contract's name.
Result result_of(const SweepFindings& findings, const Space& space, const std::string& basis);

/// Entries for a known-issue file that cover what was rejected, one on each line. Empty if no
/// entry could.
std::string entries_for(const SweepFindings& findings, const Space& space,
                        const std::string& version);

}  // namespace opdiff
