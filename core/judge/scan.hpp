#pragma once

#include "oracle/ranges.hpp"

namespace opdiff {

/// The first element from `first` on that may be rejected, or whose error over its bound may be
/// above `worst`. If there is none, `count`. It may stop at one that is neither, but never passes
/// one that is.
std::size_t next_of_note(const Planes& want, const double* got, std::size_t first,
                         std::size_t count, double worst);

/// The same for an element that is not its right value, and whose range may reach further than
/// `share` of its own size, or of `least_size` if that is larger.
std::size_t next_loose_range(const Planes& want, const double* got, std::size_t first,
                             std::size_t count, double share, double least_size);

}  // namespace opdiff
