#pragma once

#include "oracle/ranges.hpp"

namespace opdiff {

/// The first element from `first` on that may be rejected, or whose error over its bound may be
/// above `worst`. If there is none, `count`. It may stop at one that is neither, but never passes
/// one that is.
std::size_t next_of_note(const Planes& want, const double* got, std::size_t first,
                         std::size_t count, double worst);

}  // namespace opdiff
