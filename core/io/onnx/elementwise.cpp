#include "io/onnx/call.hpp"
#include "io/onnx/integers.hpp"

namespace opdiff::onnx_import {
namespace {

Rule same_as(const char* op) {
  return {[op](Call& c) { return call_all(op, c.all()); }};
}

Rule with_alpha(const char* op, float alpha) {
  return {[=](Call& c) { return call_all(op, {c[0]}, {{"alpha", c.real("alpha", alpha)}}); },
          "alpha"};
}

Rule chain_of(const char* op) {
  return {[op](Call& c) {
    const Values all = c.all();
    Value result = all[0];
    for (const Value& x : std::span(all).subspan(1)) result = call(op, {result, x});
    return Values{result};
  }};
}

Value total(const Values& terms) { return terms.size() == 1 ? terms[0] : call("add_n", terms); }

Values average(Call& c) {
  Values terms = c.all();
  std::ranges::transform(terms, terms.begin(), wide);
  return {cast(total(terms) / static_cast<double>(terms.size()), c[0].dtype())};
}

/// An exponent that f32 holds gets the bound of f32's pow. Any other must not be rounded to f32.
Value float_power(const Value& x, const Value& exponent, const std::optional<Tensor>& known) {
  if (exponent.dtype() == x.dtype()) return pow(x, exponent);
  const DType working = compute_type(x.dtype());
  const Value rounded = cast(exponent, working);
  const Value y = pow(wide(x), rounded);
  const bool is_held =
      working == DType::f64 || exponent.dtype() == working || size_of(exponent.dtype()) <= 2 ||
      (known && Tensor(working, known->shape(), known->values()).values() == known->values());
  if (is_held) return cast(y, x.dtype());
  const Value exact = cast(exponent, DType::f64);
  const Value precise = cast(pow(cast(x, DType::f64), exact), working);
  return cast(select(equal(cast(rounded, DType::f64), exact), y, precise), x.dtype());
}

Values power(Call& c) {
  const Value& x = c[0];
  const Value& exponent = c[1];
  const std::optional<Tensor>& known = c.stored(1);
  if (is_float(x.dtype())) return {float_power(x, exponent, known)};
  const double only = known && element_count(known->shape()) == 1 ? known->at(0) : not_a_number;
  if (only >= 0 && only < 64 && only == std::trunc(only)) {
    return {broadcast(integer_power(x, static_cast<std::int64_t>(only)),
                      broadcast_shapes(x.shape(), exponent.shape()))};
  }
  if (!is_float(exponent.dtype())) return {integer_power(x, exponent)};
  const Value n = cast(exponent, DType::f64);
  const Value is_whole = equal(call("truncate_mod", {n, number(1, n)}), 0);
  return {select(is_whole, integer_power(x, n), cast(pow(cast(x, DType::f64), n), x.dtype()))};
}

/// Without `fmod`, the result has the divisor's sign.
Values modulo(Call& c) {
  const Value r = call("truncate_mod", {c[0], c[1]});
  if (c.flag("fmod") || !is_signed(r.dtype())) return {r};
  return {select(select(c[1] < 0, r > 0, r < 0), r + c[1], r)};
}

Values clip(Call& c) {
  const Value raised = c.has(1) ? maximum(c[0], reshape(c[1], {})) : c[0];
  return {c.has(2) ? minimum(raised, reshape(c[2], {})) : raised};
}

Values is_infinite(Call& c) {
  const Value x = wide(c[0]);
  const double high = c.flag("detect_positive", true) ? infinity : not_a_number;
  const double low = c.flag("detect_negative", true) ? -infinity : not_a_number;
  return call_all("logical_or", {equal(x, high), equal(x, low)});
}

Values dropout(Call& c) {
  const double ratio = c.has(1) && c.has(2) && c.number(2) != 0 ? c.number(1) : 0.5;
  require(!c.has(2) || c.number(2) == 0 || ratio == 0, "in training mode it is random");
  // Outside training these change nothing.
  if (c.has(1)) c.type(1);
  c.real("ratio", 0);
  c.integer("seed", 0);
  return {c[0], broadcast(constant(1, DType::boolean), c[0].shape())};
}

}  // namespace

Rules elementwise_rules() {
  return {
      {"Abs", same_as("abs")},
      {"Acos", same_as("acos")},
      {"Acosh", same_as("acosh")},
      {"Asin", same_as("asin")},
      {"Asinh", same_as("asinh")},
      {"Atan", same_as("atan")},
      {"Atanh", same_as("atanh")},
      {"Cosh", same_as("cosh")},
      {"Sinh", same_as("sinh")},
      {"Mish", same_as("mish")},
      {"BitwiseAnd", same_as("bitwise_and")},
      {"BitwiseNot", same_as("bitwise_not")},
      {"BitwiseOr", same_as("bitwise_or")},
      {"BitwiseXor", same_as("bitwise_xor")},
      {"BitShift",
       {[](Call& c) {
          return call_all(c.get<std::string>("direction") == "LEFT" ? "shift_left" : "shift_right",
                          c.all());
        },
        "direction=LEFT|RIGHT"}},
      {"HardSigmoid",
       {[](Call& c) {
          return call_all("hard_sigmoid", {c[0]},
                          {{"alpha", c.real("alpha", 0.2F)}, {"beta", c.real("beta", 0.5F)}});
        },
        "alpha beta"}},
      {"Add", same_as("add")},
      {"And", same_as("logical_and")},
      {"Ceil", same_as("ceil")},
      {"Clip", {clip}},
      {"Cos", same_as("cos")},
      {"Div", same_as("div")},
      {"Dropout", {dropout, "ratio seed"}},
      {"Elu", with_alpha("elu", 1)},
      {"Equal", same_as("equal")},
      {"Erf", same_as("erf")},
      {"Exp", same_as("exp")},
      {"Floor", same_as("floor")},
      {"Gelu",
       {[](Call& c) {
          return Values{c.text("approximate", "none") == "tanh" ? gelu_tanh(c[0]) : gelu(c[0])};
        },
        "approximate=none|tanh"}},
      {"Greater", same_as("greater")},
      {"GreaterOrEqual", same_as("greater_equal")},
      {"HardSwish", same_as("hard_swish")},
      {"Identity", {[](Call& c) { return Values{c[0]}; }}},
      {"IsInf", {is_infinite, "detect_negative detect_positive"}},
      {"IsNaN", {[](Call& c) { return Values{not_equal(wide(c[0]), wide(c[0]))}; }}},
      {"LeakyRelu", with_alpha("leaky_relu", 0.01F)},
      {"Less", same_as("less")},
      {"LessOrEqual", same_as("less_equal")},
      {"Log", same_as("log")},
      {"Max", chain_of("maximum")},
      {"Mean", {average}},
      {"Min", chain_of("minimum")},
      {"Mod", {modulo, "fmod"}},
      {"Mul", same_as("mul")},
      {"Neg", same_as("neg")},
      {"Not", same_as("logical_not")},
      {"Or", same_as("logical_or")},
      {"PRelu", {[](Call& c) {
         return Values{select(c[0] < 0, c[0] * broadcast(c[1], c[0].shape()), c[0])};
       }}},
      {"Pow", {power}},
      {"Reciprocal", same_as("reciprocal")},
      {"Relu", same_as("relu")},
      {"Round", same_as("round")},
      {"Sigmoid", same_as("sigmoid")},
      {"Sign", same_as("sign")},
      {"Sin", same_as("sin")},
      {"Softplus", same_as("softplus")},
      {"Sqrt", same_as("sqrt")},
      {"Sub", same_as("sub")},
      {"Sum", {[](Call& c) { return Values{total(c.all())}; }}},
      {"Tan", same_as("tan")},
      {"Tanh", same_as("tanh")},
      {"Where", same_as("select")},
      {"Xor", same_as("logical_xor")},
  };
}

}  // namespace opdiff::onnx_import
