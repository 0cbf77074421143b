#pragma once

// Reductions of ordinary terms, in vector code. Each marks the results that it has set as `done`,
// and leaves the others to the general rule.

#include "oracle/summation.hpp"

namespace opdiff {

/// `x` has the sizes {outer, terms, inner}, and its middle axis is summed.
void add_up(const Summation& summation, const Planes& x, std::array<std::size_t, 3> sizes,
            const Planes& out, std::uint8_t* done);

/// Of each row: with `sign` 1 the largest, and with -1 the smallest.
void find_extrema(double sign, const Planes& x, std::size_t rows, std::size_t terms,
                  const Planes& out, std::uint8_t* done);

}  // namespace opdiff
