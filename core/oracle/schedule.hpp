#pragma once

#include "oracle/plan.hpp"

namespace opdiff {

/// How a plan's large tensors are computed: some rows at a time, so that they stay in the cache.
struct Schedule {
  /// The steps that run whole, and then those that run together, tile by tile.
  struct Phase {
    std::vector<const Plan::Step*> whole;
    std::vector<const Plan::Step*> tiled;
  };

  explicit Schedule(const Plan& plan);

  std::vector<Phase> phases;
  std::vector<bool> is_kept;  ///< by slot: whether a tiled step's result is needed after its phase
  std::int64_t rows = 0;      ///< the length of the first axis, which is the one that is cut
  std::int64_t rows_per_tile = 0;
};

/// Whether `step` reads only the rows of this operand that it makes, and not all of it.
bool reads_by_rows(const Plan& plan, const Plan::Step& step, ValueId operand);

}  // namespace opdiff
