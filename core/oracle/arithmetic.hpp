#pragma once

#include "oracle/oracle.hpp"

namespace opdiff {

/// What holds throughout one evaluation, or one definition within it.
struct Setting {
  const Contract* contract = nullptr;
  Encounters* met = nullptr;
  Sums sums = Sums::quick;
  bool in_definition = false;    ///< each error then counts twice
  DType f32_means = DType::f32;  ///< narrower, in a definition that is not computed in f32
};

/// The errors of one node: how it reads its operands, rounds, and stores its results.
class Arithmetic {
 public:
  /// `stored` is the result's dtype, and `narrow` says whether it is also computed in it.
  Arithmetic(const Setting& setting, DType stored, bool narrow);

  const Setting& setting() const { return setting_; }
  const Contract& contract() const { return *setting_.contract; }
  DType computed_in() const { return computed_in_; }
  const Format& format() const { return format_; }
  bool is_integer() const { return format_.precision == 0; }
  /// The relative error of one rounding, the oracle's own included.
  double roundoff() const { return roundoff_; }
  /// What `count` results can lose to underflow, unless that vanishes beside an `error`.
  double underflow(double count, double error) const {
    if (count * format_.least_normal < error * 0x1p-53) return 0;
    setting_.met->subnormal = true;
    return count * (flushes_ ? format_.least_normal : least_error_);
  }
  /// The contract's figure for a function, or 0 if it is correctly rounded.
  double ulps_of(std::string_view function) const;

  /// An operand as the backend may see it: a subnormal may be read as zero.
  Range read(Range x) const {
    const bool above = x.low > 0 && x.low < format_.least_normal;
    const bool below = x.high < 0 && x.high > -format_.least_normal;
    if (!above && !below) return x;
    setting_.met->subnormal = true;
    if (flushes_ && above) x.low = 0;
    if (flushes_ && below) x.high = -0.0;
    return x;
  }

  /// Whether the result is free because this operand may be NaN.
  bool spoils(const Range& x) const {
    if (!x.may_be_nan) return false;
    setting_.met->nan = true;
    return !contract().propagates_nan;
  }

  /// Whether both ends are so far from underflow and overflow that `store` would change nothing,
  /// also after a rounding.
  bool is_ordinary(const Range& x) const {
    const double low = std::abs(x.low);
    const double high = std::abs(x.high);
    return std::min(low, high) > least_ordinary_ && std::max(low, high) < largest_ordinary_;
  }

  /// `round` with no ULPs and then `store`, for a range that is ordinary.
  void round_ordinary(Range& x) const {
    x.low -= roundoff_ * std::abs(x.low);
    x.high += roundoff_ * std::abs(x.high);
  }

  /// Adds the error of a function that is good to `ulps`, or else of one rounding.
  void round(Range& x, double ulps) const {
    const auto error = [&](double at) {
      if (at == 0 || !std::isfinite(at)) return 0.0;
      const double ulp = format_.ulp(at);
      const double own = ulps > 0 ? oracle_ulps_ * ulp : 0;
      return std::max({roundoff_ * std::abs(at), (slack_ * ulps * ulp) + own, least_error_});
    };
    // A relative error does not change the sign.
    const double down = x.low - error(x.low);
    const double up = x.high + error(x.high);
    x.low = x.low > 0 ? std::max(down, 0.0) : down;
    x.high = x.high < 0 ? std::min(up, -0.0) : x.high == 0 ? x.high : up;
  }

  /// Adds overflow, flushing, and rounding to the stored dtype.
  void store(Range& x) const;

 private:
  Setting setting_;
  DType computed_in_;
  const Format& format_;
  const Format& stored_;
  bool flushes_;
  double slack_;
  double roundoff_;
  double least_ordinary_;
  double largest_ordinary_;
  double least_error_;
  double oracle_ulps_;
};

}  // namespace opdiff
