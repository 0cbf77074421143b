#pragma once

// How long a backend's kernels take. See docs/bench.md.

#include "check/check.hpp"

namespace opdiff {

struct Timing {
  bool on_device = false;  ///< by the device's own clock, and not the host's
  /// The seconds of one run: the least, the three quartiles and the most among the repeats.
  std::array<double, 5> quantiles{};
  std::int64_t programs = 0;  ///< whose times are added up: more than one, node by node
  std::int64_t warm_up = 0;   ///< runs before the first repeat
  std::int64_t repeats = 0;
  std::int64_t runs = 0;  ///< in each repeat

  double median() const { return quantiles[2]; }
  /// The distance between the outer quartiles, over the median.
  double spread() const { return median() > 0 ? (quantiles[3] - quantiles[1]) / median() : 0; }
};

struct Measurement {
  Result result;
  std::optional<Timing> timing;
  std::string untimed;  ///< why there is none
};

/// Checks the trial, times it if it passes, and judges what the timed runs left.
Measurement measure(Reference& reference, const Subject& subject);

}  // namespace opdiff
