// Activations, each with its backward kernel.

#include <numbers>

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

using Forward = Value (*)(const Value& x, const Attributes&);
using Reverse = Value (*)(const Value& at, const Value& dy, const Attributes&);

/// The op `name` and, from `from` ("x" or "y") and dy, the op `name`_grad.
struct Activation {
  const char* name;
  Forward forward;
  Reverse reverse;
  Attributes attributes;
  std::string from = "x";
};

/// `left` below `kink` and `right` above it. On it, any subgradient.
Value kinked(const Value& x, double kink, const Value& left, const Value& right) {
  return select(x > kink, right,
                either(broadcast(left, x.shape()), {select(x < kink, left, right)}));
}

/// For `x * gate(x)`: at -inf the formula gives NaN and the limit is 0. Both are right.
Value gated(const Value& x, const Value& gate) {
  const Value y = x * gate;
  return either(y, {select(equal(x, -infinity), 0, y)});
}

Value normal_cdf(const Value& x) {
  return 0.5 * (1 + absolute("erf", x * (1 / std::numbers::sqrt2)));
}

constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double cubic = 0.044715;

Value gelu_tanh_inner(const Value& x) {
  return absolute("tanh", root_two_over_pi * x * (1 + (cubic * x * x)));
}

Value logistic(const Value& x) { return reciprocal(1 + exp(-x)); }

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

const std::vector<Activation> activations{
    {"relu", [](auto& x, auto&) { return maximum(x, 0); },
     [](auto& x, auto& dy, auto&) { return kinked(x, 0, number(0, dy), dy); }},
    {"leaky_relu",
     [](auto& x, auto& a) { return select(x > 0, x, a.real("alpha") * x); },
     [](auto& x, auto& dy, auto& a) { return kinked(x, 0, a.real("alpha") * dy, dy); },
     {{"alpha", 0.01}}},
    {"elu",
     [](auto& x, auto& a) { return select(x > 0, x, a.real("alpha") * expm1(x)); },
     [](auto& x, auto& dy, auto& a) {
       return kinked(x, 0, a.real("alpha") * exp(minimum(x, 0)) * dy, dy);
     },
     {{"alpha", 1.0}}},
    {"selu",
     [](auto& x, auto& a) {
       return a.real("scale") * select(x > 0, x, a.real("alpha") * expm1(x));
     },
     [](auto& x, auto& dy, auto& a) {
       return a.real("scale") * kinked(x, 0, a.real("alpha") * exp(minimum(x, 0)) * dy, dy);
     },
     {{"alpha", selu_alpha}, {"scale", selu_scale}}},
    {"hard_sigmoid",
     [](auto& x, auto& a) {
       return minimum(maximum((a.real("alpha") * x) + a.real("beta"), 0), 1);
     },
     [](auto& x, auto& dy, auto& a) {
       const Value line = (a.real("alpha") * x) + a.real("beta");
       const Value zero = number(0, dy);
       return kinked(line, 0, zero, kinked(line, 1, a.real("alpha") * dy, zero));
     },
     {{"alpha", 1.0 / 6}, {"beta", 0.5}}},
    {"mish", [](auto& x, auto&) { return gated(x, tanh(softplus(x))); },
     [](auto& x, auto& dy, auto&) {
       const Value t = tanh(softplus(x));
       return dy * (t + (x * logistic(x) * (1 - (t * t))));
     }},
    {"clamp",
     [](auto& x, auto& a) { return minimum(maximum(x, a.real("min")), a.real("max")); },
     [](auto& x, auto& dy, auto& a) {
       const Value zero = number(0, dy);
       return kinked(x, a.real("min"), zero, kinked(x, a.real("max"), dy, zero));
     },
     {{"min", -1.0}, {"max", 1.0}}},
    {"hard_swish", [](auto& x, auto&) { return gated(x, minimum(maximum((x / 6) + 0.5, 0), 1)); },
     [](auto& x, auto& dy, auto&) {
       return kinked(x, -3, number(0, dy), kinked(x, 3, dy * ((x / 3) + 0.5), dy));
     }},
    {"sigmoid",
     [](auto& x, auto&) { return logistic(x); },
     [](auto& y, auto& dy, auto&) { return dy * y * (1 - y); },
     {},
     "y"},
    {"silu", [](auto& x, auto&) { return gated(x, logistic(x)); },
     [](auto& x, auto& dy, auto&) {
       const Value s = logistic(x);
       return dy * s * (1 + (x * (1 - s)));
     }},
    {"softplus", [](auto& x, auto&) { return maximum(x, 0) + log1p(exp(-abs(x))); },
     [](auto& x, auto& dy, auto&) { return dy * logistic(x); }},
    {"gelu", [](auto& x, auto&) { return gated(x, normal_cdf(x)); },
     [](auto& x, auto& dy, auto&) {
       return dy * (normal_cdf(x) + (x * exp(-0.5 * x * x) * (root_two_over_pi / 2)));
     }},
    {"gelu_tanh", [](auto& x, auto&) { return gated(x, 0.5 * (1 + gelu_tanh_inner(x))); },
     [](auto& x, auto& dy, auto&) {
       const Value t = gelu_tanh_inner(x);
       const Value slope = root_two_over_pi * (1 + (3 * cubic * x * x));
       return dy * 0.5 * (1 + t + (x * (1 - (t * t)) * slope));
     }},
    // These two are primitives, and have only their backward kernels here.
    {"abs", nullptr, [](auto& x, auto& dy, auto&) { return kinked(x, 0, -dy, dy); }},
    {"tanh", nullptr, [](auto& y, auto& dy, auto&) { return dy * (1 - (y * y)); }, {}, "y"},
};

}  // namespace

std::vector<Op> activation_ops() {
  std::vector<Op> ops;
  for (const Activation& f : activations) {
    const std::string backward = std::string(f.name) + "_grad";
    ops.push_back({.name = backward,
                   .kind = Kind::elementwise,
                   .operands = {f.from, "dy"},
                   .attributes = f.attributes,
                   .define = [&f](const Values& in, const Attributes& a) {
                     require_shape(in[1], in[0].shape(), "dy");
                     return Values{f.reverse(in[0], in[1], a)};
                   }});
    if (f.forward == nullptr) continue;
    ops.push_back({.name = f.name,
                   .kind = Kind::elementwise,
                   .attributes = f.attributes,
                   .define = [&f](const Values& in,
                                  const Attributes& a) { return Values{f.forward(in[0], a)}; },
                   .gradient =
                       [&f, backward](const Backward& b) {
                         return call_all(backward, {f.from == "x" ? b.x() : b.y(), b.dy()},
                                         b.attributes);
                       }});
  }
  return ops;
}

}  // namespace opdiff
