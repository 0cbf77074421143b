#pragma once

// How a member's deviations pass through a step.

#include "oracle/noise/sources.hpp"

namespace opdiff {

/// One member at one step.
struct Passage {
  const Plan::Step& step;
  Operands right;        ///< the right values of the step's inputs
  Operands own;          ///< the member's. NaN stands for a number that could be anything
  const Ranges& result;  ///< the right values of the step's result
  std::uint64_t key;

  /// An input, as it broadcasts to the result.
  Layout view_of(std::size_t input) const {
    return Layout::dense(right[input]->shape).broadcast_to(result.shape);
  }
};

/// The member's results, before the step's own noise.
Elements pass_through(const Passage& passage);

}  // namespace opdiff
