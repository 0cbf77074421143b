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
  Jumps jumps = Jumps::open;
  /// Formulas for a gradient differ at NaN and in the sign of a zero, so those are free in one.
  bool in_gradient = false;
  bool before_rounding = false;  ///< its graph rounds to integers, so exact ties matter
  /// In a product of attention weights: a key with the weight 0 may be skipped, with its NaN.
  bool skips_zeros = false;
  double truncation = 0;    ///< the unit roundoff of a product's accumulator, if it truncates
  Sums rest = Sums::quick;  ///< for the results of a step that are not marked

  Setting of_the_rest() const {
    Setting other = *this;
    other.sums = rest;
    return other;
  }
  bool propagates_nan() const { return contract->propagates_nan && !in_gradient; }
  bool keeps_sign_of_zero() const { return contract->keeps_sign_of_zero && !in_gradient; }
};

/// The errors of one node: how it reads its operands, rounds, and stores its results. The vector
/// code in lanes-inl.hpp applies them.
struct Arithmetic {
  /// `dtype` is the result's, and `narrow` says whether it is also computed in it.
  Arithmetic(const Setting& setting, DType dtype, bool narrow);

  const Contract& contract() const { return *setting.contract; }
  bool is_integer() const { return format.precision == 0; }
  /// The contract's figure for a function, or 0 if it is correctly rounded.
  double ulps_of(std::string_view function) const;

  /// An operand as the backend may see it: a subnormal may be read as zero.
  Range read(Range x) const {
    const bool above = x.low > 0 && x.low < format.least_normal;
    const bool below = x.high < 0 && x.high > -format.least_normal;
    if (!above && !below) return x;
    setting.met->subnormal = true;
    if (flushes && above) x.low = 0;
    if (flushes && below) x.high = -0.0;
    return x;
  }

  /// Whether the result is free because this operand may be NaN.
  bool spoils(const Range& x) const {
    if (!x.may_be_nan) return false;
    setting.met->nan = true;
    return !setting.propagates_nan();
  }

  /// Adds overflow, flushing, and rounding to the stored dtype.
  void store(Range& x) const;

  Setting setting;
  DType computed_in;
  const Format& format;  ///< of `computed_in`
  const Format& stored;
  bool flushes;
  double slack;        ///< how often each error counts
  double roundoff;     ///< the relative error of one rounding, the oracle's own included
  double least_error;  ///< of a result that underflows
  double oracle_ulps;  ///< the error of the oracle's own functions
  /// Whether `store` leaves a range as it is, if that is far from underflow and overflow.
  bool stores_as_is;
};

}  // namespace opdiff
