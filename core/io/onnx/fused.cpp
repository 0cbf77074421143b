// ONNX Runtime's fused ops, other than attention and those on quantised tensors.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

/// The sum of these, leaving out empty ones, in the type that they are computed in.
Value wide_sum(const Values& terms) {
  Value total;
  for (const Value& x : terms) total = !x ? total : total ? total + wide(x) : wide(x);
  return total;
}

Rule biased(const char* activation) {
  return {[activation](Call& c) {
    return Values{cast(call(activation, {wide_sum({c[0], c.optional(1)})}), c[0].dtype())};
  }};
}

Values quick_gelu(Call& c) {
  const Value x = wide(c[0]);
  const double alpha = c.real("alpha", 1.702F);
  return {cast(alpha == 1 ? call("silu", {x}) : x * sigmoid(alpha * x), c[0].dtype())};
}

Value activated(const std::string& name, const Value& x, std::vector<double> parameters) {
  parameters.resize(2);
  if (name == "LeakyRelu") return call("leaky_relu", {x}, {{"alpha", parameters[0]}});
  if (name == "Clip") return call("clamp", {x}, {{"min", parameters[0]}, {"max", parameters[1]}});
  if (name == "HardSigmoid")
    return call("hard_sigmoid", {x}, {{"alpha", parameters[0]}, {"beta", parameters[1]}});
  return name.empty() ? x : call(lower_case(name), {x});
}

Values fused_convolution(Call& c) {
  const Value y = with_bias(c, convolved(c, c[0], c[1]));
  return {activated(c.text("activation", ""), c.has(3) ? y + c[3] : y,
                    c.get<std::vector<double>>("activation_params", std::vector<double>{}))};
}

Values fused_gemm(Call& c) {
  return {activated(c.text("activation", ""), general_product(c)[0],
                    {c.real("activation_alpha", 0), c.real("activation_beta", 0)})};
}

Values fused_product(Call& c) {
  const auto operand = [&](Value x, const std::string& letter) {
    if (c.flag("transBatch" + letter) && x.rank() > 2)
      x = transpose(x, order_with_last(x.rank(), {0, x.rank() - 1}));
    return c.flag("trans" + letter) && x.rank() > 1 ? swap_last(x) : x;
  };
  const Value y = product(wide(operand(c[0], "A")), wide(operand(c[1], "B")));
  const double alpha = c.real("alpha", 1);
  return {cast(alpha == 1 ? y : y * alpha, c[0].dtype())};
}

Value layer_normalised(Call& c, const Value& x, const Value& gamma, const Value& beta) {
  return call("layer_norm", {x, wide(gamma), beta ? wide(beta) : zeros_like(wide(gamma))},
              {{"epsilon", c.real("epsilon", 1e-12F)}});
}

/// The runtime leaves the two statistics between its results unwritten.
Values skip_layer_norm(Call& c) {
  const Value total = wide_sum({c[0], c[1], c.optional(4)});
  return {cast(layer_normalised(c, total, c[2], c.optional(3)), c[0].dtype()),
          {},
          {},
          cast(total, c[0].dtype())};
}

Values skip_rms_norm(Call& c) {
  const Value total = wide_sum({c[0], c[1], c.optional(3)});
  const Value y = call("rms_norm", {total, wide(c[2])}, {{"epsilon", c.real("epsilon", 1e-12F)}});
  return {cast(y, c[0].dtype()), {}, {}, cast(total, c[0].dtype())};
}

Values embed_layer_norm(Call& c) {
  require(c[0].rank() == 2, "the ids are [batch, sequence]");
  c.integer("mask_index_type", 1);
  const Value total =
      wide_sum({gather(c[2], c[0], 0), gather(c[3], c.has(8) ? c[8] : iota(c[0].shape()[1]), 0),
                c.has(1) ? gather(c[4], c[1], 0) : Value{}});
  const Value lengths = c.has(7) ? sum(cast(equal(c[7], 1), DType::i32), {1})
                                 : broadcast(constant(0, DType::i32), {c[0].shape()[0]});
  return {cast(layer_normalised(c, total, c[5], c[6]), c[2].dtype()), lengths,
          cast(total, c[2].dtype())};
}

}  // namespace

Rules fused_rules() {
  const std::string activation = " activation=Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid";
  return {
      {"com.microsoft.BiasGelu", biased("gelu")},
      {"com.microsoft.EmbedLayerNormalization", {embed_layer_norm, "epsilon mask_index_type"}},
      {"com.microsoft.FastGelu", biased("gelu_tanh")},
      {"com.microsoft.FusedConv",
       {fused_convolution, convolution_attributes + activation + "|Clip activation_params"}},
      {"com.microsoft.FusedGemm",
       {fused_gemm, "alpha beta transA transB activation_alpha activation_beta" + activation}},
      {"com.microsoft.FusedMatMul", {fused_product, "alpha transA transB transBatchA transBatchB"}},
      {"com.microsoft.Gelu", {[](Call& c) { return Values{gelu(c[0])}; }}},
      {"com.microsoft.QuickGelu", {quick_gelu, "alpha"}},
      {"com.microsoft.SkipLayerNormalization", {skip_layer_norm, "epsilon"}},
      {"com.microsoft.SkipSimplifiedLayerNormalization", {skip_rms_norm, "epsilon"}},
  };
}

}  // namespace opdiff::onnx_import
