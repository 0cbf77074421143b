// The eltwise and binary primitives, alone and as post-ops.

#include "backends/onednn/chain.hpp"

namespace opdiff::onednn {
namespace {

using enum dnnl::algorithm;

struct Eltwise {
  dnnl::algorithm forward;
  dnnl::algorithm backward = undef;  ///< for the op NAME_grad
  float alpha = 0;
  float beta = 0;
};

const std::map<std::string, Eltwise> eltwise_ops{
    {"neg", {eltwise_linear, undef, -1, -0.0F}},
    {"reciprocal", {eltwise_pow, undef, 1, -1}},
    {"abs", {eltwise_abs, eltwise_abs}},
    {"exp", {eltwise_exp}},
    {"log", {eltwise_log}},
    {"sqrt", {eltwise_sqrt}},
    {"round", {eltwise_round}},
    {"tanh", {eltwise_tanh, eltwise_tanh_use_dst_for_bwd}},
    {"sigmoid", {eltwise_logistic, eltwise_logistic_use_dst_for_bwd}},
    {"relu", {eltwise_relu, eltwise_relu}},
    {"leaky_relu", {eltwise_relu, eltwise_relu}},
    {"elu", {eltwise_elu, eltwise_elu}},
    {"clamp", {eltwise_clip_v2, eltwise_clip_v2}},
    {"softplus", {eltwise_soft_relu, eltwise_soft_relu, 1}},
    {"gelu", {eltwise_gelu_erf, eltwise_gelu_erf}},
    {"gelu_tanh", {eltwise_gelu_tanh, eltwise_gelu_tanh}},
    {"silu", {eltwise_swish, eltwise_swish, 1}},
    {"mish", {eltwise_mish, eltwise_mish}},
    {"hard_sigmoid", {eltwise_hardsigmoid, eltwise_hardsigmoid}},
    {"hard_swish", {eltwise_hardswish, eltwise_hardswish, 1.0F / 6, 0.5F}}};

const std::map<std::string, dnnl::algorithm> binary_ops{
    {"add", binary_add},       {"sub", binary_sub},      {"mul", binary_mul},
    {"div", binary_div},       {"minimum", binary_min},  {"maximum", binary_max},
    {"equal", binary_eq},      {"not_equal", binary_ne}, {"less", binary_lt},
    {"less_equal", binary_le}, {"greater", binary_gt},   {"greater_equal", binary_ge}};

Eltwise with_attributes(Eltwise op, const Attributes& a) {
  if (a.entries().contains("alpha")) op.alpha = static_cast<float>(a.real("alpha"));
  if (a.entries().contains("beta")) op.beta = static_cast<float>(a.real("beta"));
  if (a.entries().contains("min")) op.alpha = static_cast<float>(a.real("min"));
  if (a.entries().contains("max")) op.beta = static_cast<float>(a.real("max"));
  return op;
}

void eltwise(Chain& chain, const Tensors& t, const Eltwise& op) {
  refuse_i32(t[0]);
  chain.add(
      dnnl::eltwise_forward::primitive_desc(chain.engine, training, op.forward, describe(t[0]),
                                            describe(t[1]), op.alpha, op.beta),
      {{DNNL_ARG_SRC, t[0]}, {DNNL_ARG_DST, t[1]}});
}

void eltwise_backward(Chain& chain, const Tensors& t, const Eltwise& op) {
  const auto data = describe(t[0]);
  const dnnl::eltwise_forward::primitive_desc hint(chain.engine, training, op.backward, data, data,
                                                   op.alpha, op.beta);
  chain.add(dnnl::eltwise_backward::primitive_desc(chain.engine, op.backward, describe(t[2]),
                                                   describe(t[1]), data, op.alpha, op.beta, hint),
            {{op.backward == op.forward ? DNNL_ARG_SRC : DNNL_ARG_DST, t[0]},
             {DNNL_ARG_DIFF_DST, t[1]},
             {DNNL_ARG_DIFF_SRC, t[2]}});
}

void binary(Chain& chain, const Tensors& t, dnnl::algorithm algorithm) {
  refuse_i32(t[0]);
  if (algorithm == binary_div && !is_float(t[0].dtype))
    throw Refusal("oneDNN rounds a quotient, where div truncates it");
  if (t[1].buffer == t[2].buffer && t[0].buffer != t[2].buffer)
    throw Refusal("oneDNN works in place on its first operand only");
  const TensorRef x = with_rank(t[0], t[2].rank());
  const TensorRef y = with_rank(t[1], t[2].rank());
  chain.add(dnnl::binary::primitive_desc(chain.engine, algorithm, describe(x), describe(y),
                                         describe(t[2]), chain.attributes),
            {{DNNL_ARG_SRC_0, x}, {DNNL_ARG_SRC_1, y}, {DNNL_ARG_DST, t[2]}});
}

void select(Chain& chain, const Tensors& t, const Attributes&) {
  refuse_i32(t[1]);
  TensorRef condition = with_rank(t[0], t[3].rank());
  condition.dtype = DType::i8;
  const TensorRef x = with_rank(t[1], t[3].rank());
  const TensorRef y = with_rank(t[2], t[3].rank());
  chain.add(dnnl::binary::primitive_desc(chain.engine, binary_select, describe(x), describe(y),
                                         describe(condition), describe(t[3])),
            {{DNNL_ARG_SRC_0, x},
             {DNNL_ARG_SRC_1, y},
             {DNNL_ARG_SRC_2, condition},
             {DNNL_ARG_DST, t[3]}});
}

}  // namespace

Builders elementwise_builders() {
  Builders builders{{"select", select}};
  for (const auto& [name, op] : eltwise_ops) {
    builders[name] = [&op](Chain& c, const Tensors& t, const Attributes& a) {
      eltwise(c, t, with_attributes(op, a));
    };
    if (op.backward == undef) continue;
    builders[name + "_grad"] = [&op](Chain& c, const Tensors& t, const Attributes& a) {
      eltwise_backward(c, t, with_attributes(op, a));
    };
  }
  for (const auto& [name, algorithm] : binary_ops) {
    builders[name] = [&algorithm](Chain& c, const Tensors& t, const Attributes&) {
      binary(c, t, algorithm);
    };
  }
  return builders;
}

bool takes_post_ops(const std::string& op) {
  return op == "matmul" || op == "gemm" || op == "conv2d" || binary_ops.contains(op);
}

bool append_post_op(dnnl::post_ops& post_ops, Chain& chain, const Node& node,
                    const std::optional<TensorRef>& other) {
  if (eltwise_ops.contains(node.name())) {
    const Eltwise op = with_attributes(eltwise_ops.at(node.name()), node.attributes);
    post_ops.append_eltwise(op.forward, op.alpha, op.beta);
    return true;
  }
  if (!binary_ops.contains(node.name()) || !other) return false;
  chain.post_bindings.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops.len()) | DNNL_ARG_SRC_1,
                                   *other);
  post_ops.append_binary(binary_ops.at(node.name()), describe(*other));
  return true;
}

}  // namespace opdiff::onednn
