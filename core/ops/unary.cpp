// The primitives of one operand.

#include <numbers>

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

using Derivative = Value (*)(const Backward&);

Op unary(const char* name, Derivative derivative, bool integers = false) {
  Op op{.name = name, .kind = Kind::elementwise};
  op.infer = [integers](const Types& in, const Attributes&) {
    if (!integers || is_float(in[0].dtype)) require_float(in[0].dtype);
    require(in[0].dtype != DType::boolean, "it does not take bool");
    return in[0];
  };
  if (derivative != nullptr) op.gradient = [=](const Backward& b) { return Values{derivative(b)}; };
  return op;
}

/// With `ulps_at_one`, the function's error counts in ULPs of 1, and so is absolute. A definition
/// sets it where libraries fit the function to an absolute error.
Op saturating(const char* name, Derivative derivative) {
  Op op = unary(name, derivative);
  op.attributes = {{"ulps_at_one", 0}};
  return op;
}

constexpr bool integers_too = true;

const Ops unary_ops{
    unary(
        "neg", [](const Backward& b) { return -b.dy(); }, integers_too),
    unary(
        "abs", [](const Backward& b) { return call("abs_grad", {b.x(), b.dy()}); }, integers_too),
    unary("exp", [](const Backward& b) { return b.dy() * b.y(); }),
    unary("expm1", [](const Backward& b) { return b.dy() * exp(b.x()); }),
    unary("log", [](const Backward& b) { return b.dy() / b.x(); }),
    unary("log1p", [](const Backward& b) { return b.dy() / (1 + b.x()); }),
    unary("sqrt", [](const Backward& b) { return b.dy() / (2 * b.y()); }),
    unary("rsqrt", [](const Backward& b) { return b.dy() * b.y() / (-2 * b.x()); }),
    unary("reciprocal", [](const Backward& b) { return -b.dy() * b.y() * b.y(); }),
    unary("sin", [](const Backward& b) { return b.dy() * cos(b.x()); }),
    unary("cos", [](const Backward& b) { return -b.dy() * sin(b.x()); }),
    saturating("tanh", [](const Backward& b) { return call("tanh_grad", {b.y(), b.dy()}); }),
    saturating("erf",
               [](const Backward& b) {
                 return b.dy() * exp(-b.x() * b.x()) * (2 * std::numbers::inv_sqrtpi);
               }),
    unary("floor", nullptr),
    unary("ceil", nullptr),
    unary("round", nullptr),
    {.name = "cast",
     .kind = Kind::elementwise,
     .attributes = {{"dtype", "f32"}},
     .infer = [](const Types& in,
                 const Attributes& a) { return Type{parse_dtype(a.text("dtype")), in[0].shape}; },
     .gradient = [](const Backward& b) { return Values{b.dy()}; }},
};

}  // namespace
}  // namespace opdiff
