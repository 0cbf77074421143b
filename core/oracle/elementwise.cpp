// Each function here is monotone between the points at which it is tried, so its values there
// span its range.

#include <sleef.h>

#include <array>
#include <numbers>

#include "oracle/rules.hpp"

namespace opdiff {
namespace {

/// The points of a range at which a function is tried: the ends, the zeros inside, and NaN.
class Corners {
 public:
  explicit Corners(const Range& x) {
    if (x.may_be_nan) add(not_a_number);
    if (!x.has_numbers()) return;
    add(x.low);
    if (x.high != x.low) add(x.high);
    if (x.low > 0 || x.high < 0) return;
    if (x.free_sign || x.low < 0) add(-0.0);
    if (x.free_sign || x.high > 0) add(0.0);
  }

  const double* begin() const { return points_.data(); }
  const double* end() const { return points_.data() + count_; }

 private:
  void add(double x) { points_[count_++] = x; }

  std::array<double, 5> points_;
  std::size_t count_ = 0;
};

bool is_plain(const Range& x) { return x.is_point() && x.low == x.value && x.low != 0; }

enum class Rounding : bool { exact, rounded };

/// Adds the node's own error to the image of its operands.
class Finish {
 public:
  Finish(const Evaluation& e, Rounding rounding)
      : arithmetic(e.setting, e.operands[0]->dtype, e.setting.contract->narrow_arithmetic),
        output_(e.setting, e.result.dtype, e.setting.contract->narrow_arithmetic),
        rounds_(rounding == Rounding::rounded && !output_.is_integer()),
        ulps_(output_.ulps_of(e.node.name())) {
    const auto& attributes = e.node.attributes;
    if (attributes.entries().contains("ulps_at_one") && attributes.integer("ulps_at_one") != 0) {
      absolute_ = (e.setting.in_definition ? 2 : 1) * ulps_ * output_.format().ulp(1);
    }
  }

  /// `ordinary` says that the operands are finite and not zero.
  void operator()(Range& y, bool ordinary) const {
    if (ulps_ == 0 && output_.is_ordinary(y)) {
      if (rounds_) output_.round_ordinary(y);
      return;
    }
    in_general(y, ordinary);
  }

  Arithmetic arithmetic;

 private:
  void in_general(Range& y, bool ordinary) const {
    if (rounds_ && y.has_numbers()) {
      if (ordinary && output_.computed_in() == DType::f64) past_f64(y);
      if (absolute_ > 0) y.widen(absolute_);
      if (absolute_ == 0) output_.round(y, ulps_);
    }
    output_.store(y);
  }

  /// Where the oracle itself overflowed or underflowed, the right value is not known so well.
  void past_f64(Range& y) const {
    const Format& f64 = output_.format();
    if (y.low == infinity) y.low = f64.largest;
    if (y.high == -infinity) y.high = f64.lowest;
    if (y.low == 0 && y.high == 0)
      (std::signbit(y.low) ? y.low : y.high) = std::copysign(f64.ulp(0), y.low);
  }

  Arithmetic output_;
  bool rounds_;
  double ulps_;
  double absolute_ = 0;
};

bool is_ordinary(const Range& x) { return std::isfinite(x.value) && x.value != 0; }

void no_more(Range&, const Range&) {}

/// `more` adds what lies between the corners, for a function that turns there.
template <class Function, class More>
void apply_unary(const Evaluation& e, Rounding rounding, Function f, More more) {
  const Finish finish(e, rounding);
  const bool pole_at_minus_one = e.node.name() == "log1p";
  for (std::size_t i = 0; i < e.result.elements.size(); ++i) {
    const Range x = finish.arithmetic.read(e.operands[0]->elements[i]);
    Range y = Range::exactly(f(x.value));
    if (!is_plain(x)) {
      y = {y.value};
      for (const double corner : Corners(x)) y.include(f(corner));
      if (x.low < x.high) more(y, x);
    }
    finish(y, is_ordinary(x) && !(pole_at_minus_one && x.value == -1));
    e.result.elements[i] = finish.arithmetic.spoils(x) ? Range::anything(y.value) : y;
  }
}

template <class Function, class More = decltype(&no_more)>
Rules::mapped_type unary(Rounding rounding, Function f, More more = no_more) {
  return [=](const Evaluation& e) { apply_unary(e, rounding, f, more); };
}

void nothing_between(Range&, const Range&, const Range&) {}

template <class Function, class More = decltype(&nothing_between)>
Rules::mapped_type binary(Rounding rounding, Function f, More more = nothing_between) {
  return [=](const Evaluation& e) {
    if (e.node.inputs[0] == e.node.inputs[1] && e.node.name() == "mul") {
      return apply_unary(e, rounding, [](double x) { return x * x; }, no_more);
    }
    const Finish finish(e, rounding);
    const Arithmetic& arithmetic = finish.arithmetic;
    const bool whole = arithmetic.is_integer();
    const auto at = [&](double a, double b) {
      const auto y = static_cast<double>(f(a, b));
      return whole ? std::trunc(y) : y;
    };
    const Broadcast left(*e.operands[0], e.result.shape);
    const Broadcast right(*e.operands[1], e.result.shape);
    for (std::size_t i = 0; i < e.result.elements.size(); ++i) {
      const Range a = arithmetic.read(left[i]);
      const Range b = arithmetic.read(right[i]);
      Range y = Range::exactly(at(a.value, b.value));
      if (!is_plain(a) || !is_plain(b)) {
        y = {y.value};
        const Corners others(b);
        for (const double first : Corners(a)) {
          for (const double second : others) y.include(at(first, second));
        }
      }
      more(y, a, b);
      finish(y, is_ordinary(a) && is_ordinary(b));
      e.result.elements[i] =
          arithmetic.spoils(a) || arithmetic.spoils(b) ? Range::anything(y.value) : y;
    }
  };
}

/// Adds the crests of a wave that has one at `phase` times pi.
auto crests(double phase) {
  return [phase](Range& y, const Range& x) {
    const double margin = 0x1p-50 * (1 + std::max(std::abs(x.low), std::abs(x.high)));
    const double first = std::ceil((x.low / std::numbers::pi) - phase - margin);
    const double last = std::floor((x.high / std::numbers::pi) - phase + margin);
    if (last < first) return;
    const double crest = std::fmod(first, 2) == 0 ? 1 : -1;
    y.include(crest);
    if (last != first) y.include(-crest);
  };
}

void log1p_pole(Range& y, const Range& x) {
  if (x.low < -1 && x.high >= -1) y.include(-infinity);
}

/// A negative base has a power only at whole exponents, and its sign alternates.
void negative_base(Range& y, const Range& a, const Range& b) {
  if (a.low < 0 && b.low < b.high) y = Range::anything(y.value);
}

/// A remainder falls back to zero each time that the quotient passes a whole number.
void remainder_jump(Range& y, const Range& a, const Range& b) {
  if (!(a.low < a.high || b.low < b.high) || !a.has_numbers() || !b.has_numbers()) return;
  Range quotients;
  for (const double first : Corners(a)) {
    for (const double second : Corners(b)) quotients.include(first / second);
  }
  quotients.widen(0x1p-51 * std::max(std::abs(quotients.low), std::abs(quotients.high)));
  if (std::trunc(quotients.low) == std::trunc(quotients.high) && quotients.is_finite()) return;
  const double divisor = std::max(std::abs(b.low), std::abs(b.high));
  y.include(a.low < 0 ? std::max(a.low, -divisor) : 0);
  y.include(a.high > 0 ? std::min(a.high, divisor) : 0);
}

/// Two ranges that overlap may be equal at a point that is no corner.
auto overlap_gives(double result) {
  return [result](Range& y, const Range& a, const Range& b) {
    if (std::max(a.low, b.low) <= std::min(a.high, b.high)) y.include(result);
  };
}

void any_zero(Range& y, const Range&, const Range&) { y.free_sign = true; }

double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }
double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }

Range cast_to_integer(const Range& x, DType dtype) {
  const auto convert = [&](double v) {
    return dtype == DType::boolean ? static_cast<double>(v != 0) : std::trunc(v);
  };
  Range y{convert(x.value)};
  for (const double corner : Corners(x)) y.include(convert(corner));
  return y;
}

void cast_rule(const Evaluation& e) {
  const Contract& contract = *e.setting.contract;
  const DType to = e.result.dtype;
  const Format& format = format_of(to);
  const Arithmetic from(e.setting, e.operands[0]->dtype, false);
  const Arithmetic into(e.setting, to, false);
  for (std::size_t i = 0; i < e.result.elements.size(); ++i) {
    const Range x = from.read(e.operands[0]->elements[i]);
    Range y = x;
    if (!is_float(to)) {
      y = cast_to_integer(x, to);
    } else if (x.is_point() && contract.rounds_to_nearest) {
      y = Range::exactly(format.round(x.low));
      y.free_sign = x.free_sign;
      if (from.is_integer()) y = Range::exactly(y.value + 0.0);
    } else if (to == DType::f32 && (e.operands[0]->dtype == DType::f64 || from.is_integer())) {
      if (y.has_numbers()) into.round(y, 0);
    }
    into.store(y);
    // e4m3 has no infinity, and libraries differ on whether too much gives NaN or the limit.
    const bool past_e4m3 = to == DType::e4m3 && (y.low == -infinity || y.high == infinity);
    e.result.elements[i] = past_e4m3 || from.spoils(x) ? Range::anything(y.value) : y;
  }
}

void select_rule(const Evaluation& e) {
  const Broadcast condition(*e.operands[0], e.result.shape);
  const Broadcast yes(*e.operands[1], e.result.shape);
  const Broadcast no(*e.operands[2], e.result.shape);
  for (std::size_t i = 0; i < e.result.elements.size(); ++i) {
    const Range& c = condition[i];
    Range& y = e.result.elements[i];
    y = (c.is_point() ? c.low : c.value) != 0 ? yes[i] : no[i];
    if (c.is_point()) continue;
    y.include(yes[i]);
    y.include(no[i]);
  }
}

void either_rule(const Evaluation& e) {
  e.result.elements = e.operands[0]->elements;
  for (const Ranges* operand : std::span(e.operands).subspan(1)) {
    const Broadcast other(*operand, e.result.shape);
    for (std::size_t i = 0; i < e.result.elements.size(); ++i)
      e.result.elements[i].include(other[i]);
  }
}

/// SLEEF overflows a little before the function does.
double exponential(double x) {
  return x > 709 ? static_cast<double>(std::exp(static_cast<long double>(x))) : Sleef_exp_u10(x);
}

/// SLEEF's own overflows for large arguments, and loses the last bit of a subnormal.
double log_one_plus(double x) {
  if (std::abs(x) < 0x1p-60) return x;
  return x > 0x1p60 ? Sleef_log_u10(x) : Sleef_log1p_u10(x);
}

}  // namespace

Rules elementwise_rules() {
  using enum Rounding;
  return {
      {"neg", unary(exact, std::negate<>{})},
      {"abs", unary(exact, [](double x) { return std::abs(x); })},
      {"floor", unary(exact, [](double x) { return std::floor(x); })},
      {"ceil", unary(exact, [](double x) { return std::ceil(x); })},
      {"round", unary(exact, [](double x) { return std::rint(x); })},
      {"exp", unary(rounded, exponential)},
      {"expm1",
       unary(rounded, [](double x) { return x > 709 ? exponential(x) : Sleef_expm1_u10(x); })},
      {"log", unary(rounded, Sleef_log_u10)},
      {"log1p", unary(rounded, log_one_plus, log1p_pole)},
      {"sqrt", unary(rounded, [](double x) { return std::sqrt(x); })},
      {"rsqrt", unary(rounded,
                      [](double x) {
                        return static_cast<double>(1 / std::sqrt(static_cast<long double>(x)));
                      })},
      {"reciprocal", unary(rounded, [](double x) { return 1 / x; })},
      {"sin", unary(rounded, Sleef_sin_u10, crests(0.5))},
      {"cos", unary(rounded, Sleef_cos_u10, crests(0))},
      {"tanh", unary(rounded, Sleef_tanh_u10)},
      {"erf", unary(rounded, Sleef_erf_u10)},
      {"add", binary(rounded, std::plus<>{})},
      {"sub", binary(rounded, std::minus<>{})},
      {"mul", binary(rounded, std::multiplies<>{})},
      {"div", binary(rounded, std::divides<>{})},
      {"pow", binary(rounded, Sleef_pow_u10, negative_base)},
      {"truncate_mod",
       binary(
           exact, [](double a, double b) { return std::fmod(a, b); }, remainder_jump)},
      {"minimum", binary(exact, smaller, any_zero)},
      {"maximum", binary(exact, larger, any_zero)},
      {"equal", binary(exact, std::equal_to<>{}, overlap_gives(1))},
      {"not_equal", binary(exact, std::not_equal_to<>{}, overlap_gives(0))},
      {"less", binary(exact, std::less<>{})},
      {"less_equal", binary(exact, std::less_equal<>{})},
      {"greater", binary(exact, std::greater<>{})},
      {"greater_equal", binary(exact, std::greater_equal<>{})},
      {"cast", cast_rule},
      {"select", select_rule},
      {"either", either_rule},
  };
}

}  // namespace opdiff
