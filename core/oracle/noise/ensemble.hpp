#pragma once

// The noise ensemble. It runs a graph several times with a random error at each rounding, and says
// how far such runs stray from the right values. docs/bounds.md explains it.

#include "oracle/oracle.hpp"

namespace opdiff {

inline constexpr std::size_t ensemble_size = 16;
/// The chance, for each test of each output, that an honest one is rejected.
inline constexpr double false_alarm_rate = 1e-6;

/// How the members lie around one tensor's right values.
struct Spread {
  /// A test of the whole tensor. Its measure is at most `limit` for an honest one.
  struct Limit {
    double measure = 0;
    double limit = infinity;

    double ratio() const { return measure / limit; }
  };

  /// `members` have not yet been rounded to the tensor's dtype.
  Spread(Ranges right, const std::vector<Elements>& members, bool rounds_to_nearest);

  double value(std::size_t i) const { return values.elements.planes().value[i]; }
  /// False where some member met a NaN or an overflow. Those elements are left to the intervals.
  bool knows(std::size_t i) const { return radius[i] < infinity; }

  /// The RMS of the errors, each in units of its own noise.
  Limit size_of_errors(std::span<const double> got) const;
  /// The relative error of the scale that fits `got` best.
  Limit error_of_scale(std::span<const double> got) const;

  Ranges values;
  std::vector<double> sigma;   ///< before the last rounding
  std::vector<double> radius;  ///< the largest honest error
  /// One over the noise with the last rounding, or 0 for an element that the whole tests leave out.
  std::vector<double> weight;
  double rms_limit = infinity;
  double scale_limit = infinity;
};

/// Student's quantile for the ensemble's size: no one of `count` errors is this many sigmas out.
double sigmas_for(double count);

/// The spread of each of the graph's values `wanted`. With `Sums::simulated`, sums also drift as
/// they do when they are really added. The same arguments give the same bits.
std::vector<Spread> simulate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const std::vector<ValueId>& wanted, const Contract& contract,
                             Sums sums, Encounters& met, Jumps jumps);

}  // namespace opdiff
