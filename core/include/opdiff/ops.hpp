#pragma once

// The common ops as functions. Every op, these included, can be made by name with `call`.

#include "opdiff/graph.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// An operand of a binary op: a value, or a number that takes the other operand's dtype.
struct Operand {
  Operand(Value value) : value(std::move(value)) {}
  Operand(double number) : number(number) {}

  Value value;
  double number = 0;
};

Value operator-(const Value& x);
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);
Value equal(const Operand& a, const Operand& b);
Value not_equal(const Operand& a, const Operand& b);
Value pow(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
Value maximum(const Operand& a, const Operand& b);
Value select(const Value& condition, const Operand& a, const Operand& b);

inline Value abs(const Value& x) { return call("abs", {x}); }
inline Value exp(const Value& x) { return call("exp", {x}); }
inline Value expm1(const Value& x) { return call("expm1", {x}); }
inline Value log(const Value& x) { return call("log", {x}); }
inline Value log1p(const Value& x) { return call("log1p", {x}); }
inline Value sqrt(const Value& x) { return call("sqrt", {x}); }
inline Value rsqrt(const Value& x) { return call("rsqrt", {x}); }
inline Value reciprocal(const Value& x) { return call("reciprocal", {x}); }
inline Value sin(const Value& x) { return call("sin", {x}); }
inline Value cos(const Value& x) { return call("cos", {x}); }
inline Value tanh(const Value& x) { return call("tanh", {x}); }
inline Value erf(const Value& x) { return call("erf", {x}); }
inline Value relu(const Value& x) { return call("relu", {x}); }
inline Value sigmoid(const Value& x) { return call("sigmoid", {x}); }
inline Value softplus(const Value& x) { return call("softplus", {x}); }
inline Value gelu(const Value& x) { return call("gelu", {x}); }
inline Value gelu_tanh(const Value& x) { return call("gelu_tanh", {x}); }

/// These four give `x` itself where there is nothing to do. One size in `reshape` may be -1.
Value cast(const Value& x, DType dtype);
Value reshape(const Value& x, const Shape& shape);
Value transpose(const Value& x, const Shape& order);
Value broadcast(const Value& x, const Shape& shape);

inline constexpr bool keep_dims = true;

/// Negative axes count from the back. An empty list reduces nothing.
Value sum(const Value& x, const Shape& axes, bool keep = false);
Value max(const Value& x, const Shape& axes, bool keep = false);
Value min(const Value& x, const Shape& axes, bool keep = false);
Value mean(const Value& x, const Shape& axes, bool keep = false);

inline Value matmul(const Value& a, const Value& b) { return call("matmul", {a, b}); }

inline Value softmax(const Value& x, std::int64_t axis) {
  return call("softmax", {x}, {{"axis", axis}});
}

inline Value log_softmax(const Value& x, std::int64_t axis) {
  return call("log_softmax", {x}, {{"axis", axis}});
}

/// Gives y, mean and variance. It normalises over the axes from `axis` on; `gamma` and `beta`
/// have the shape of the axes from `parameter_axis` on.
inline Values layer_norm(const Value& x, const Value& gamma, const Value& beta,
                         std::int64_t axis = -1, std::int64_t parameter_axis = -1) {
  return call_all("layer_norm", {x, gamma, beta},
                  {{"axis", axis}, {"parameter_axis", parameter_axis}});
}

}  // namespace opdiff
#pragma GCC visibility pop
