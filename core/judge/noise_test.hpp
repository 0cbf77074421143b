#pragma once

// The second test: whether an output looks like one more member of the noise ensemble.

#include "judge/blindness.hpp"
#include "judge/expectations.hpp"
#include "judge/verdict.hpp"

namespace opdiff {

/// What a message says that the noise test's bounds come from.
inline std::string noise_basis(const Contract& contract) {
  return contract.name + ", by the noise test";
}

/// Why an output with these moments cannot be honest as a whole, or else empty. It is one of so
/// many `tests`. The verdict gets the test's figures.
std::string test_as_a_whole(const Moments& moments, double tests, std::size_t output,
                            Verdict& verdict);

class NoiseTest {
 public:
  /// What becomes of elements whose noise is as large as they are. An output with too many blind
  /// ones is left to the intervals.
  enum class Swamped : std::uint8_t { blind, blind_unless_at_jumps, tested };

  /// `want` are the outputs' intervals, which have accepted them.
  NoiseTest(const Evidence& evidence, const std::vector<Ranges>& want, Expectations& expected,
            const Contract& contract, Noise noise, Swamped rule);

  /// By both tests. It leaves blind elements uncounted.
  Verdict verdict() const;
  /// Whether this test could not judge an element either.
  bool is_blind(std::size_t output, std::size_t index) const {
    return outputs_[output].blind[index];
  }
  /// Whether no output is left to the intervals.
  bool judges_all() const {
    return std::ranges::all_of(outputs_, [](const Output& o) { return o.spread != nullptr; });
  }
  /// Of the elements of an output, the share that it does not judge.
  double blind_share(std::size_t output) const;

 private:
  struct Output {
    Ranges want;  ///< what both tests accept
    std::vector<double> got;
    std::vector<bool> blind;
    const Spread* spread = nullptr;  ///< null if the output is not tested as a whole
  };

  const Evidence& evidence_;
  std::string basis_;
  Noise noise_;
  double blocks_;
  std::shared_ptr<const std::vector<Spread>> spreads_;
  std::vector<Output> outputs_;
};

}  // namespace opdiff
