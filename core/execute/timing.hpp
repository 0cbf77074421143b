#pragma once

// How long a backend's kernels take. See docs/searching.md.

#include "execute/check.hpp"

namespace opdiff {

struct Timing {
  std::string clock;  ///< "device" or "host"
  /// The seconds of one run, over the repeats.
  double median = 0;
  double min = 0;
  double max = 0;
  double spread = 0;          ///< the distance between the outer quartiles, over the median
  std::int64_t programs = 0;  ///< whose times are added up: more than one, node by node
  std::int64_t warm_up = 0;   ///< runs before the first repeat
  std::int64_t repeats = 0;
  std::int64_t runs = 0;  ///< in each repeat
};

struct Measurement {
  Result result;
  std::optional<Timing> timing;
  std::string untimed;  ///< why there is none
};

/// Checks the trial, times it if it passes, and judges what the timed runs left.
Measurement measure(Reference& reference, const TestedBackend& tested);

}  // namespace opdiff
