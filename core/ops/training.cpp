// A loss, and optimisers, whose results are their state after one step.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

/// Checks that the first `state` operands have one shape, and gives the others rank 0.
Values with_scalars(Values in, std::size_t state) {
  for (std::size_t i = 1; i < in.size(); ++i) {
    if (i < state) require_shape(in[i], in[0].shape(), "the state and the gradient");
    if (i >= state) in[i] = reshape(in[i], {});
  }
  return in;
}

Values apply_ftrl(const Values& operands, const Attributes&) {
  const Values in = with_scalars(operands, 4);
  const auto& [var, old_accum, old_linear, grad, lr, l1, l2, lr_power] =
      std::tie(in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]);
  const Value accum = old_accum + (grad * grad);
  const Value rate = pow(accum, -lr_power);
  const Value linear = old_linear + grad - ((rate - pow(old_accum, -lr_power)) / lr * var);
  const Value shrunk = minimum(l1 - linear, 0) + maximum(-l1 - linear, 0);
  return {shrunk / ((rate / lr) + (2 * l2)), accum, linear};
}

Values apply_rms_prop(const Values& operands, const Attributes& a) {
  const Values in = with_scalars(operands, 4);
  const auto& [old_var, old_ms, old_mom, grad, lr, rho, momentum] =
      std::tie(in[0], in[1], in[2], in[3], in[4], in[5], in[6]);
  const Value ms = old_ms + (((grad * grad) - old_ms) * (1 - rho));
  const Value mom = (momentum * old_mom) + (lr * grad * rsqrt(ms + a.real("epsilon")));
  const Value var = old_var - mom;
  if (a.integer("f16_copy") == 0) return {var, ms, mom};
  return {var, ms, mom, cast(var, DType::f16)};
}

Values apply_adam(const Values& operands, const Attributes& a) {
  const Values in = with_scalars(operands, 4);
  const auto& [var, old_m, old_v, grad, lr, beta1_power, beta2_power] =
      std::tie(in[0], in[1], in[2], in[3], in[4], in[5], in[6]);
  const Value m = (a.real("beta1") * old_m) + ((1 - a.real("beta1")) * grad);
  const Value v = (a.real("beta2") * old_v) + ((1 - a.real("beta2")) * grad * grad);
  const Value rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power);
  return {var - (rate * m / (sqrt(v) + a.real("epsilon"))), m, v};
}

/// The divergence of a diagonal normal, along the last axis, from the unit normal.
Values kl_div_normal_diag(const Values& in, const Attributes&) {
  const Value& scale = in[1];
  require_shape(scale, in[0].shape(), "the scale");
  return {sum((0.5 * ((scale * scale) + (in[0] * in[0]) - 1)) - log(scale), {-1})};
}

}  // namespace

std::vector<Op> training_ops() {
  return {
      {.name = "kl_div_normal_diag", .operands = {"mean", "scale"}, .define = kl_div_normal_diag},
      {.name = "apply_ftrl",
       .operands = {"var", "accum", "linear", "grad", "lr", "l1", "l2", "lr_power"},
       .define = apply_ftrl,
       .in_place = {0, 1, 2}},
      {.name = "apply_rms_prop",
       .operands = {"var", "ms", "mom", "grad", "lr", "rho", "momentum"},
       .attributes = {{"epsilon", 1e-7}, {"f16_copy", 0}},
       .define = apply_rms_prop,
       .stored_as =
           [](const Types& in, const Attributes&) {
             return std::vector{in[0].dtype, in[1].dtype, in[2].dtype, DType::f16};
           },
       .in_place = {0, 1, 2}},
      {.name = "apply_adam",
       .operands = {"var", "m", "v", "grad", "lr", "beta1_power", "beta2_power"},
       .attributes = {{"beta1", 0.9}, {"beta2", 0.999}, {"epsilon", 1e-8}},
       .define = apply_adam,
       .in_place = {0, 1, 2}},
  };
}

}  // namespace opdiff
