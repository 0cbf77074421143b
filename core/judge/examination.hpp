#pragma once

// The tests of one block of outputs under one contract, from the cheapest to the slowest.

#include "judge/noise_test.hpp"

namespace opdiff {

/// What the blocks before one have shown.
struct Course {
  Grade grade = Grade::strict;  ///< the widest that they needed, which is tried first
  Noise noise = Noise::late;    ///< the least to try
  /// Together they have failed each test that is stricter, so no such test may pass this one.
  bool is_forced = false;
  bool needs_issues = false;  ///< and they have failed each test without the known issues
  /// One has had the full noise test. The quick ones cannot say what would have failed.
  bool has_resolution = false;
  bool has_failed = false;  ///< only the message is still open

  bool operator==(const Course&) const = default;
};

inline Contract at_grade(Contract contract, Grade grade) {
  contract.grade = grade;
  return contract;
}

/// Whether the intervals have left nothing to look into. `looseness` is as in `Comparison`.
bool is_settled(const Evidence& evidence, const Verdict& verdict, double looseness);
/// Whether its sums are so long that they never do.
bool has_long_sums(const Evidence& evidence);

class Examination {
 public:
  Examination(const Evidence& evidence, const Contract& contract, Expectations& expected,
              const Course& course = {})
      : e_(evidence), contract_(contract), expected_(expected), course_(course) {}

  Verdict verdict();

  /// Counts the elements that are blind to `want`, and to the noise test if there was one.
  void count_blind(const std::vector<Ranges>& want, const Contract& contract, Sums sums,
                   const NoiseTest* noise, Verdict& verdict);

 private:
  const Overview& overview();
  NoiseTest::Swamped swamped();
  /// Whether simulating all of its sums would take long.
  bool is_large();

  Verdict search();
  bool overrules(const Verdict& wider, const Verdict& rejection);
  std::vector<Noise> noises(const Contract& contract, Noise least, Noise most);
  Verdict test(Grade grade, Sums sums, Noise least, Noise most);
  Verdict test(Grade grade, Sums sums, Noise least, Noise most, std::vector<Ranges> want);
  Verdict with_simulated_sums(Verdict quick, bool by_intervals);
  Verdict with_all_wrong_elements(Verdict rejection);
  Verdict for_the_message();

  const Evidence& e_;
  const Contract& contract_;
  Expectations& expected_;
  Course course_;
  std::optional<Overview> overview_;
  // Of the intervals in the last test: whether it was they that rejected, and `is_settled`.
  bool by_intervals_ = false;
  bool are_tight_ = false;
};

}  // namespace opdiff
