#pragma once

// The second test: whether an output looks like one more member of the noise ensemble.

#include "judge/blindness.hpp"
#include "judge/evidence.hpp"
#include "judge/expectations.hpp"

namespace opdiff {

class NoiseTest {
 public:
  /// `want` are the outputs' intervals, which have accepted them.
  NoiseTest(const Evidence& evidence, const std::vector<Ranges>& want, Expectations& expected,
            const Contract& contract, Sums sums, bool has_jumps);

  /// By both tests. It leaves blind elements uncounted.
  Verdict verdict() const;
  /// Whether this test could not judge an element either.
  bool is_blind(std::size_t output, std::size_t index) const { return outputs_[output].blind[index]; }

 private:
  struct Output {
    Ranges want;  ///< what both tests accept
    std::vector<double> got;
    std::vector<bool> blind;
    const Spread* spread = nullptr;  ///< null if the output is not tested as a whole
  };

  const Evidence& evidence_;
  std::string basis_;
  std::vector<Output> outputs_;
};

}  // namespace opdiff
