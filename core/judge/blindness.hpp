#pragma once

// Which elements a check could not judge. docs/bounds.md has the rule.

#include "judge/verdict.hpp"

namespace opdiff {

/// What an error in each element is measured against: its own size, or its row's RMS if that is
/// larger.
class Sizes {
 public:
  /// `want` are whole rows of the last axis of a tensor of this shape, or a part of its only row.
  Sizes(const Elements& want, DType dtype, const Shape& shape);

  double of(std::size_t i) const {
    const double own = std::abs(values_[i]);
    return std::max(own < infinity ? own : 0, rms_[i / length_]) + floor_;
  }
  std::size_t length() const { return length_; }
  /// The least RMS of the rows that these elements are in.
  double least_rms(std::size_t first, std::size_t count) const;

 private:
  const double* values_;
  std::size_t length_;
  double floor_;  ///< what underflow may cost
  std::vector<double> rms_;
};

/// Whether `got` is the right value, rounded.
inline bool is_right(double value, double got, const Format& format) {
  return format.round(value) == got || (std::isnan(got) && std::isnan(value));
}

/// Whether `want` is wider than an element of this size.
bool is_too_wide(const Range& want, double size, const Format& format);

/// The least relative error that `want` would reject. Infinite for a zero or a special value.
double resolution_of(const Range& want, const Format& format);

/// Counts the elements of one output that its intervals could not judge, and that `stays_blind`
/// says so of too. That gets an element's index and its size.
void count_blind_elements(const Ranges& want, const Tensor& got,
                          const std::function<bool(std::size_t, double)>& stays_blind,
                          Power& power);

}  // namespace opdiff
