// The primitives of one operand.

#include <cmath>
#include <numbers>

#include <sleef.h>
#include "graph/idioms.hpp"

namespace opdiff {
namespace {

using Derivative = Value (*)(const Backward&);

Op unary(const char* name, bool integers, Derivative derivative) {
  Op op{.name = name, .kind = Kind::elementwise};
  op.infer = [integers](const Types& in, const Attributes&) {
    if (!integers || is_float(in[0].dtype)) require_float(in[0].dtype);
    require(in[0].dtype != DType::boolean, "it does not take bool");
    return in[0];
  };
  if (derivative != nullptr) op.gradient = [=](const Backward& b) { return Values{derivative(b)}; };
  return op;
}

/// What the oracle needs to know of a function. See the members of `Op`.
struct Numerics {
  Op::Ulps ulps;
  bool is_monotone = true;
  double (*value)(double) = nullptr;
  /// It takes the attribute `ulps_at_one`, with which its error counts in ULPs of 1, and so is
  /// absolute. A definition sets that where libraries fit the function to an absolute error.
  bool saturates = false;
};

Op function(const char* name, const Numerics& numerics, Derivative derivative = nullptr) {
  Op op = unary(name, false, derivative);
  op.ulps = numerics.ulps;
  op.value = numerics.value;
  op.is_monotone = numerics.is_monotone;
  if (numerics.saturates) op.attributes = {{"ulps_at_one", 0}};
  return op;
}

/// 1 / sqrt(x), less what its two roundings added.
double reciprocal_root(double x) {
  if (x > 0 && x < 0x1p-900) return 0x1p100 * reciprocal_root(x * 0x1p200);
  const double root = std::sqrt(x);
  const double y = 1 / root;
  const double excess = std::fma(y, root, -1) + (std::fma(-root, root, x) / x / 2);
  return std::isnan(excess) ? y : y - (y * excess);
}

/// SLEEF's hyperbolic functions overflow early, and lose subnormals. The C library's forms for long
/// double take over there.
template <double (*Usual)(double), long double (*Far)(long double), int LimitExponent>
double over_all_f64(double x) {
  const bool is_usual = std::abs(x) > 0x1p-500 && std::abs(x) < std::ldexp(1, LimitExponent);
  return is_usual ? Usual(x) : static_cast<double>(Far(x));
}

constexpr bool integers_too = true;

}  // namespace

std::vector<Op> unary_ops() {
  return {
      unary("neg", integers_too, [](auto& b) { return -b.dy(); }),
      unary("abs", integers_too, [](auto& b) { return call("abs_grad", {b.x(), b.dy()}); }),
      function("exp", {.ulps = {3}}, [](auto& b) { return b.dy() * b.y(); }),
      function("expm1", {.ulps = {3}}, [](auto& b) { return b.dy() * exp(b.x()); }),
      function("log", {.ulps = {3}}, [](auto& b) { return b.dy() / b.x(); }),
      function("log1p", {.ulps = {2}}, [](auto& b) { return b.dy() / (1 + b.x()); }),
      function("sqrt", {.ulps = {3, 0}}, [](auto& b) { return b.dy() / (2 * b.y()); }),
      function("rsqrt", {.ulps = {2}, .value = reciprocal_root},
               [](auto& b) { return b.dy() * b.y() / (-2 * b.x()); }),
      function("reciprocal", {.ulps = {2.5, 0}}, [](auto& b) { return -b.dy() * b.y() * b.y(); }),
      function("sin", {.ulps = {4}, .is_monotone = false},
               [](auto& b) { return b.dy() * cos(b.x()); }),
      function("cos", {.ulps = {4}, .is_monotone = false},
               [](auto& b) { return -b.dy() * sin(b.x()); }),
      function("tanh", {.ulps = {5}, .saturates = true},
               [](auto& b) { return call("tanh_grad", {b.y(), b.dy()}); }),
      function(
          "erf", {.ulps = {16}, .saturates = true},
          [](auto& b) { return b.dy() * exp(-b.x() * b.x()) * (2 * std::numbers::inv_sqrtpi); }),
      function("asin", {.ulps = {4}, .value = Sleef_cinz_asind1_u10purec},
               [](auto& b) { return b.dy() * rsqrt(1 - (b.x() * b.x())); }),
      function("acos", {.ulps = {4}, .value = Sleef_cinz_acosd1_u10purec},
               [](auto& b) { return -b.dy() * rsqrt(1 - (b.x() * b.x())); }),
      function("atan", {.ulps = {5}, .value = Sleef_cinz_atand1_u10purec},
               [](auto& b) { return b.dy() / (1 + (b.x() * b.x())); }),
      function("sinh", {.ulps = {4}, .value = over_all_f64<Sleef_cinz_sinhd1_u10purec, sinhl, 9>},
               [](auto& b) { return b.dy() * call("cosh", {b.x()}); }),
      function("cosh", {.ulps = {4}, .value = over_all_f64<Sleef_cinz_coshd1_u10purec, coshl, 9>},
               [](auto& b) { return b.dy() * call("sinh", {b.x()}); }),
      function("asinh",
               {.ulps = {4}, .value = over_all_f64<Sleef_cinz_asinhd1_u10purec, asinhl, 500>},
               [](auto& b) { return b.dy() * rsqrt((b.x() * b.x()) + 1); }),
      function("acosh",
               {.ulps = {4}, .value = over_all_f64<Sleef_cinz_acoshd1_u10purec, acoshl, 500>},
               [](auto& b) { return b.dy() * rsqrt((b.x() * b.x()) - 1); }),
      function("atanh",
               {.ulps = {5}, .value = over_all_f64<Sleef_cinz_atanhd1_u10purec, atanhl, 9>},
               [](auto& b) { return b.dy() / (1 - (b.x() * b.x())); }),
      function("floor", {}),
      function("ceil", {}),
      function("round", {}),
      {.name = "cast",
       .kind = Kind::elementwise,
       .attributes = {{"dtype", "f32"}},
       .infer = [](const Types& in,
                   const Attributes& a) { return Type{parse_dtype(a.text("dtype")), in[0].shape}; },
       .gradient = [](const Backward& b) { return Values{b.dy()}; }},
  };
}

}  // namespace opdiff
