#pragma once

// Errors in numbers. All of these combine across tiles, outputs and trials.

#include <array>
#include <map>
#include <optional>

#include "oracle/ranges.hpp"

namespace opdiff {

/// Of numbers that are not negative. The extremes are exact, and the median is good to 6%.
struct Distribution {
  double min = infinity;
  double max = 0;
  std::map<std::uint16_t, std::int64_t> bins;  ///< eight to a binade
  std::optional<double> median;                ///< once it has been summarised

  bool is_empty() const { return min > max; }
  void add(std::span<const double> values);
  /// Two that have lost their bins give no median.
  void merge(const Distribution& other);
  /// Takes the median from the bins, and drops them unless they are to be merged later.
  void summarise(bool keep_bins = false);
};

/// The error over the bound on its side: at most 1 just where `got` is accepted.
inline double ratio_of(const Range& want, double got, bool accepted) {
  const double ratio = got > want.value ? (got - want.value) / (want.high - want.value)
                                        : (want.value - got) / (want.value - want.low);
  if (accepted) return ratio > 0 && ratio < infinity ? std::min(ratio, 1.0) : 0;
  return ratio >= 0 ? std::max(ratio, 1 + 0x1p-52) : infinity;
}

/// The element whose error is largest beside its bound.
struct Worst {
  Shape index;
  std::vector<double> inputs;  ///< the inputs' elements there, for an elementwise graph
  double got = 0;
  Range want;
  double ratio = -1;  ///< its error over its bound; negative if there is no element
};

struct Statistics {
  static constexpr std::array<const char*, 4> measures{"absolute", "relative", "symmetric", "ulp"};

  std::int64_t count = 0;
  std::int64_t rejected = 0;
  /// One for each of `measures`. They leave out NaNs and infinities that are accepted.
  std::array<Distribution, measures.size()> errors;
  Worst worst;
  std::string name;  ///< of an output that was computed elsewhere

  void add_errors(const Format& format, const Planes& want, std::span<const double> got);
  void merge(const Statistics& other);
};

/// How far apart two results are, at most.
struct Distance {
  double absolute = 0;
  double ulp = 0;
  std::int64_t special = 0;  ///< the elements that differ by more than any number, as NaN and 1 do

  void merge(const Distance& other);
};

Distance distance_between(const std::vector<Tensor>& a, const std::vector<Tensor>& b);

}  // namespace opdiff
