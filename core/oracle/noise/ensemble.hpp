#pragma once

// The noise ensemble. It runs a graph several times with a random error at each rounding, and says
// how far such runs stray from the right values. docs/bounds.md explains it.

#include "oracle/oracle.hpp"

namespace opdiff {

inline constexpr std::size_t ensemble_size = 16;
inline constexpr std::size_t few_members = 5;
/// The chance, for each test of each output, that an honest one is rejected.
inline constexpr double false_alarm_rate = 1e-6;

/// Sums over the elements of a tensor, each in units of its own noise. Those of its blocks add up.
struct Moments {
  /// A test of the whole tensor. Its measure is at most `limit` for an honest one.
  struct Limit {
    double measure = 0;
    double limit = infinity;

    double ratio() const { return measure / limit; }
  };

  void add(const Moments& other);

  // An honest tensor passes all of this many `tests`.

  /// The RMS of the errors.
  Limit size_of_errors(double tests) const;
  /// The relative error of the scale that fits best.
  Limit error_of_scale(double tests) const;

  bool lacks_members = false;
  double count = 0;
  double signal = 0;   ///< of the squares of the right values
  double squares = 0;  ///< of the squares of the errors
  double along = 0;    ///< of the errors times the right values
  std::array<double, ensemble_size> members_along{};
  /// Of the products of two members' errors: the lower triangle, row by row.
  std::array<double, ensemble_size*(ensemble_size + 1) / 2> products{};
};

/// How the members lie around one tensor's right values.
struct Spread {
  /// `members` have not yet been rounded to the tensor's dtype. Any that are left out have no
  /// errors. The tensor is one of `blocks`.
  Spread(Ranges right, const std::vector<Elements>& members, bool rounds_to_nearest, double blocks);

  double value(std::size_t i) const { return values.elements.planes().value[i]; }
  /// False where some member met a NaN or an overflow. Those elements are left to the intervals.
  bool knows(std::size_t i) const { return radius[i] < infinity; }

  Moments moments_with(std::span<const double> got) const;

  Ranges values;
  std::vector<double> sigma;   ///< before the last rounding
  std::vector<double> radius;  ///< the largest honest error
  /// One over the noise with the last rounding, or 0 for an element that the whole tests leave out.
  std::vector<double> weight;
  Moments moments;  ///< with no errors yet
};

/// Student's quantile for the ensemble's size: no one of `count` errors is this many sigmas out.
double sigmas_for(double count);

/// Which errors the members get. The first two are less than `all`, so their tests are stricter.
enum class Noise : std::uint8_t {
  late,  ///< only those of the last matrix products, their operands' roundings, and what follows
  few,   ///< only the first `few_members` get any
  all,
  drifting  ///< sums also drift as they do when they are really added
};

/// The spread of each of the graph's values `wanted`. The same arguments give the same bits.
std::vector<Spread> simulate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const std::vector<ValueId>& wanted, const Contract& contract,
                             Noise noise, Encounters& met, Jumps jumps, double blocks = 1);

}  // namespace opdiff
