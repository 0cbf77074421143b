#include "backends/ggml/ops.hpp"

#include <cmath>

namespace opdiff::ggml {
namespace {

using T = ggml_tensor*;
constexpr std::int64_t block = 32;

T plain(T x) {
  only_if(x != nullptr, "it lacks this dtype");
  return x;
}

T in_rows(T x) {
  only_if(ggml_is_contiguous_rows(plain(x)), "its rows must be contiguous");
  return x;
}

T dense(T x) {
  only_if(ggml_is_contiguous(plain(x)) && x->nb[0] == ggml_type_size(x->type),
          "its operand must be contiguous");
  return x;
}

T floats(T x) {
  only_if(plain(x)->type != GGML_TYPE_I32, "it takes floats");
  return x;
}

T single(T x) {
  only_if(plain(x)->type == GGML_TYPE_F32, "it takes only f32");
  return x;
}

void along_rows(const Call& c) {
  const Attributes::Map& all = c.attributes().entries();
  const Shape last{c.tensors[0].rank() - 1};
  only_if((all.contains("axes") ? c.attributes().integers("axes")
                                : Shape{c.attributes().integer("axis")}) == last,
          "it works along the last axis");
}

float real(const Call& c, const char* name) {
  return static_cast<float>(c.attributes().real(name));
}

/// Products give f32.
T stored(const Call& c, T y) {
  const std::optional<ggml_type> type = type_of(c.result().dtype);
  only_if(type.has_value(), "it lacks this dtype");
  return y->type == type ? y : ggml_cast(c.context, y, type.value_or(y->type));
}

Builder unary(T (*op)(ggml_context*, T), bool takes_bf16 = true) {
  return [=](Call& c) {
    only_if(takes_bf16 || c.tensors[0].dtype != DType::bf16, "it does not take bf16");
    return op(c.context, floats(in_rows(c.in[0])));
  };
}

/// Only the second operand broadcasts.
Builder binary(T (*op)(ggml_context*, T, T), bool commutes) {
  return [=](Call& c) {
    T a = floats(c.in[0]);
    T b = floats(c.in[1]);
    if (commutes && !ggml_can_repeat(b, a)) std::swap(a, b);
    if (!ggml_can_repeat(b, a)) {
      const auto size = [&](int axis) { return std::max(a->ne[axis], b->ne[axis]); };
      a = ggml_repeat_4d(c.context, in_rows(a), size(0), size(1), size(2), size(3));
    }
    return op(c.context, in_rows(a), b);
  };
}

Builder of_rows(T (*op)(ggml_context*, T)) {
  return [=](Call& c) {
    along_rows(c);
    return op(c.context, single(in_rows(c.in[0])));
  };
}

/// `rows` is [N, K], as ggml wants its weights.
T product(const Call& c, T a, T rows) {
  only_if(a->ne[2] % rows->ne[2] == 0 && a->ne[3] % rows->ne[3] == 0, "only b broadcasts");
  only_if(!ggml_is_transposed(rows) && !ggml_is_transposed(a), "an operand is transposed");
  return ggml_mul_mat(c.context, rows, in_rows(a));
}

T matmul(Call& c) {
  T rows = ggml_transpose(c.context, floats(c.in[1]));
  if (!ggml_is_contiguous_rows(rows) || ggml_is_transposed(rows)) rows = ggml_cont(c.context, rows);
  return stored(c, product(c, floats(c.in[0]), rows));
}

T scaled_matmul(Call& c) {
  const TensorRef& codes = c.tensors[1];
  const TensorRef& scales = c.tensors[3];
  only_if(c.in.size() == 4 && codes.rank() == 2 && c.tensors[2].count() == 1 &&
              (codes.dtype == DType::i4 || codes.dtype == DType::i8) && scales.dtype == DType::f16,
          "its quantised products are Q4_0 and Q8_0");
  const int inner = c.attributes().integer("transpose_b") != 0 ? 1 : 0;
  const std::int64_t k = codes.shape()[inner];
  Shape groups = codes.shape();
  groups[inner] /= block;
  only_if(k % block == 0 && scales.shape() == groups, "its groups have 32 elements");
  only_if(codes.layout.is_dense() && scales.layout.is_dense(), "its blocks are copies");
  c.blocks =
      ggml_new_tensor_2d(c.context, codes.dtype == DType::i4 ? GGML_TYPE_Q4_0 : GGML_TYPE_Q8_0, k,
                         codes.shape()[1 - inner]);
  T a = floats(c.in[0])->type == GGML_TYPE_F32 ? c.in[0]
                                               : ggml_cast(c.context, c.in[0], GGML_TYPE_F32);
  return stored(c, ggml_mul(c.context, product(c, a, c.blocks), single(c.in[2])));
}

T rms_norm(Call& c) {
  along_rows(c);
  only_if(real(c, "epsilon") >= 0, "epsilon must not be negative");
  return ggml_mul(c.context, ggml_rms_norm(c.context, single(in_rows(c.in[0])), real(c, "epsilon")),
                  single(c.in[1]));
}

T glu(Call& c) {
  const std::map<std::string, ggml_glu_op> kinds{{"silu", GGML_GLU_OP_SWIGLU},
                                                 {"relu", GGML_GLU_OP_REGLU},
                                                 {"gelu", GGML_GLU_OP_GEGLU_ERF},
                                                 {"gelu_tanh", GGML_GLU_OP_GEGLU}};
  const auto kind = kinds.find(c.attributes().text("activation"));
  only_if(kind != kinds.end() && c.tensors[0].shape() == c.tensors[1].shape(),
          "it lacks this gate");
  return ggml_glu_split(c.context, single(dense(c.in[0])), single(dense(c.in[1])), kind->second);
}

/// The width's, and then the height's.
std::array<int, 2> pair_of(const Call& c, const char* name) {
  const Shape& both = c.attributes().integers(name);
  only_if(c.tensors[0].rank() == 4 && both.size() >= 2, "its windows have two axes");
  only_if(both.size() == 2 || (both.size() == 4 && both[0] == both[2] && both[1] == both[3]),
          "its padding is the same on both sides");
  only_if(c.attributes().text("mode") == "explicit", "its padding is explicit");
  return {static_cast<int>(both[1]), static_cast<int>(both[0])};
}

T conv2d(Call& c) {
  only_if(c.attributes().integer("groups") == 1, "it has no groups");
  const auto [s0, s1] = pair_of(c, "stride");
  const auto [p0, p1] = pair_of(c, "padding");
  const auto [d0, d1] = pair_of(c, "dilation");
  return ggml_conv_2d_direct(c.context, single(dense(c.in[1])), single(dense(c.in[0])), s0, s1, p0,
                             p1, d0, d1);
}

Builder pool(ggml_op_pool kind) {
  return [=](Call& c) {
    const auto [k0, k1] = pair_of(c, "kernel");
    const auto [s0, s1] = pair_of(c, "stride");
    const auto [p0, p1] = pair_of(c, "padding");
    only_if(c.attributes().integer("ceil_mode") == 0 &&
                pair_of(c, "dilation") == std::array{1, 1} &&
                (kind == GGML_OP_POOL_MAX || p0 + p1 == 0 ||
                 c.attributes().integer("count_padding") != 0),
            "it lacks this kind of pool");
    return ggml_pool_2d(c.context, single(dense(c.in[0])), kind, k0, k1, s0, s1,
                        static_cast<float>(p0), static_cast<float>(p1));
  };
}

T transposed(Call& c) {
  const Shape& order = c.attributes().integers("order");
  std::array<int, 4> to{0, 1, 2, 3};
  const int last = static_cast<int>(order.size()) - 1;
  for (int axis = 0; axis <= last; ++axis) to[last - order[axis]] = last - axis;
  return ggml_cont(c.context, ggml_permute(c.context, plain(c.in[0]), to[0], to[1], to[2], to[3]));
}

T repeated(Call& c) {
  Shape sizes(c.result().shape().rbegin(), c.result().shape().rend());
  sizes.resize(4, 1);
  return ggml_repeat_4d(c.context, in_rows(c.in[0]), sizes[0], sizes[1], sizes[2], sizes[3]);
}

T concat(Call& c) {
  only_if(c.in.size() == 2, "it joins two tensors");
  const std::int64_t axis = c.result().rank() - 1 - c.attributes().integer("axis");
  return ggml_concat(c.context, in_rows(c.in[0]), in_rows(c.in[1]), static_cast<int>(axis));
}

Builder with(const char* name, double value, const Builder& builder) {
  return [=](Call& c) {
    only_if(c.attributes().real(name) == value, "its constants are fixed");
    return builder(c);
  };
}

}  // namespace

std::optional<ggml_type> type_of(DType dtype) {
  const std::map<DType, ggml_type> types{{DType::f32, GGML_TYPE_F32},
                                         {DType::f16, GGML_TYPE_F16},
                                         {DType::bf16, GGML_TYPE_BF16},
                                         {DType::i32, GGML_TYPE_I32}};
  return types.contains(dtype) ? std::optional(types.at(dtype)) : std::nullopt;
}

std::vector<std::byte> blocks_of(const Tensor& codes, const Tensor& scales) {
  const std::vector<double> all = codes.values();
  std::vector<std::byte> bytes;
  for (std::int64_t b = 0; b * block < std::ssize(all); ++b) {
    const auto scale = scales.storage().subspan(2 * scales.layout().position(b), 2);
    bytes.insert(bytes.end(), scale.begin(), scale.end());
    const auto code = [&](std::int64_t i) { return static_cast<int>(all[(b * block) + i]); };
    // Q4_0 adds 8, and pairs each code of a block's first half with one of its second.
    for (std::int64_t i = 0; i < (codes.dtype() == DType::i4 ? block / 2 : block); ++i) {
      bytes.push_back(static_cast<std::byte>(
          codes.dtype() == DType::i4 ? (code(i) + 8) | ((code(i + (block / 2)) + 8) << 4)
                                     : code(i)));
    }
  }
  return bytes;
}

const std::map<std::string, Builder>& builders() {
  static const std::map<std::string, Builder> all{
      {"abs", unary(ggml_abs)},
      {"neg", unary(ggml_neg)},
      {"sign", unary(ggml_sgn)},
      {"exp", unary(ggml_exp)},
      {"expm1", unary(ggml_expm1)},
      {"log", unary(ggml_log)},
      {"sqrt", unary(ggml_sqrt)},
      {"sin", unary(ggml_sin)},
      {"cos", unary(ggml_cos)},
      {"tanh", unary(ggml_tanh)},
      {"floor", unary(ggml_floor)},
      {"ceil", unary(ggml_ceil)},
      {"relu", unary(ggml_relu)},
      {"sigmoid", unary(ggml_sigmoid)},
      {"softplus", unary(ggml_softplus)},
      {"hard_swish", unary(ggml_hardswish)},
      {"hard_sigmoid", with("alpha", 1.0 / 6, with("beta", 0.5, unary(ggml_hardsigmoid)))},
      {"elu", with("alpha", 1, unary(ggml_elu))},
      {"silu", unary(ggml_silu, false)},
      {"gelu", unary(ggml_gelu_erf, false)},
      {"gelu_tanh", unary(ggml_gelu, false)},
      {"add", binary(ggml_add, true)},
      {"mul", binary(ggml_mul, true)},
      {"sub", binary(ggml_sub, false)},
      {"div", binary(ggml_div, false)},
      {"sum", of_rows(ggml_sum_rows)},
      {"mean", of_rows(ggml_mean)},
      {"cumsum", of_rows(ggml_cumsum)},
      {"softmax", of_rows([](ggml_context* c, T x) { return ggml_soft_max(c, dense(x)); })},
      {"rms_norm", rms_norm},
      {"glu", glu},
      {"matmul", matmul},
      {"scaled_matmul", scaled_matmul},
      {"conv2d", conv2d},
      {"max_pool", pool(GGML_OP_POOL_MAX)},
      {"avg_pool", pool(GGML_OP_POOL_AVG)},
      {"cast",
       [](Call& c) {
         only_if(is_float(c.result().dtype), "it takes floats");
         return c.tensors[0].dtype == c.result().dtype ? ggml_cont(c.context, floats(c.in[0]))
                                                       : stored(c, floats(c.in[0]));
       }},
      {"reshape", [](Call& c) { return ggml_cont(c.context, plain(c.in[0])); }},
      {"transpose", transposed},
      {"broadcast", repeated},
      {"concat", concat},
  };
  return all;
}

}  // namespace opdiff::ggml
