// Results that are wrong for some values, in any layout.

#include <array>

#include "library.hpp"

namespace {

float eltwise(dnnl::algorithm algorithm, float input, float alpha = 0,
              std::string_view kernel = "jit:avx") {
  known_in(3, 13);
  Tensor x({1}, {1}, Floats{input});
  const dnnl::eltwise_forward::primitive_desc pd(cpu(), training, algorithm, x.desc, x.desc, alpha,
                                                 0.0F);
  known_in(pd, kernel);
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *x}});
  return x.data[0];
}

double ulps(float got, double right) {
  return std::abs(got - right) / std::ldexp(1.0, std::ilogb(right) - 23);
}

float reduce(dnnl::algorithm algorithm, float input) {
  known_in(3, 13);
  Tensor x({2}, {1}, Floats{input, input});
  Tensor y({1}, {1}, marks(1));
  run(dnnl::reduction::primitive_desc(cpu(), algorithm, x.desc, y.desc, 0, 0),
      {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  return y.data[0];
}

template <class To, class From>
To reorder(From input, Type from, Type to, std::string_view kernel) {
  known_in(3, 13);
  Tensor<From> x({1}, {1}, {input}, from);
  Tensor<To> y({1}, {1}, {1}, to);
  const dnnl::reorder::primitive_desc pd(cpu(), x.desc, cpu(), y.desc);
  known_in(pd, kernel);
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  return y.data[0];
}

void only_on(dnnl::cpu_isa isa) {
  if (dnnl::get_effective_cpu_isa() != isa) SKIP("the fault is on another instruction set");
}

std::int32_t largest_int8_product(Type type) {
  known_in(3, 13);
  Tensor a({1, 4}, {4, 1}, std::vector<std::uint8_t>(4, type == Type::u8 ? 255 : 127), type);
  Tensor<std::int8_t> b({4, 1}, {1, 1}, {127, 127, 127, 127}, Type::s8);
  Tensor<std::int32_t> c({1, 1}, {1, 1}, {0}, Type::s32);
  run(dnnl::matmul::primitive_desc(cpu(), a.desc, b.desc, c.desc),
      {{DNNL_ARG_SRC, *a}, {DNNL_ARG_WEIGHTS, *b}, {DNNL_ARG_DST, *c}});
  return c.data[0];
}

using Codes = std::array<std::uint16_t, 3>;

/// Pools a row of three, whose middle is its largest, in three windows that all hold the middle.
/// Gives the middle's gradient. All 16 channels are alike.
std::uint16_t overlapped_gradient(dnnl::algorithm algorithm, Type type, const Codes& upstream,
                                  std::string_view kernel) {
  known_in(3, 13);
  const auto row = [type](const Codes& codes) {
    Tensor<std::uint16_t> tensor({1, 16, 1, 3}, {48, 1, 48, 16}, {}, type);
    tensor.desc = {{1, 16, 1, 3}, type, dnnl::memory::format_tag::nChw16c};
    for (const std::uint16_t code : codes) tensor.data.insert(tensor.data.end(), 16, code);
    return tensor;
  };
  auto x = row({0, 0x4000, 0});
  auto y = row({});
  auto dy = row(upstream);
  auto dx = row(upstream);
  const dnnl::pooling_forward::primitive_desc forward(
      cpu(), training, algorithm, x.desc, y.desc, {1, 1}, {1, 3}, {0, 0}, {0, 1}, {0, 1}, {}, true);
  if (!forward) SKIP("this CPU has no pooling of this type");
  const dnnl::pooling_backward::primitive_desc backward(cpu(), algorithm, dx.desc, dy.desc, {1, 1},
                                                        {1, 3}, {0, 0}, {0, 1}, {0, 1}, forward, {},
                                                        true);
  if (!backward) SKIP("this CPU has no pooling gradient of this type");
  known_in(backward, kernel);
  const dnnl::memory workspace(forward.workspace_desc(), cpu());
  run(forward, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}, {DNNL_ARG_WORKSPACE, workspace}});
  run(backward,
      {{DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_DIFF_SRC, *dx}, {DNNL_ARG_WORKSPACE, workspace}});
  return dx.data[16];
}

}  // namespace

TEST_CASE("log_near_one") {
  const float got = eltwise(eltwise_log, 1.00000012F);
  CHECK(ulps(got, 1.19209282e-7) > 1e6);
}

TEST_CASE("log_of_subnormal") {
  const float got = eltwise(eltwise_log, 1e-40F);
  CHECK(got > -92.1034 + 1);  // -inf would be right too, for a flushed input
}

TEST_CASE("exp_early_underflow") {
  const float got = eltwise(eltwise_exp, -87);
  CHECK(ulps(got, 1.64581143e-38) > 1e6);
}

TEST_CASE("mish_of_negative") {
  const float got = eltwise(eltwise_mish, -20);
  CHECK(got == 0);  // -4.12e-8
}

TEST_CASE("silu_early_underflow") {
  const float got = eltwise(eltwise_swish, -87, 1);
  CHECK(ulps(got, -1.43185594e-36) > 1e6);
}

TEST_CASE("exp_of_large") {
  const float got = eltwise(eltwise_exp, 82.3445435F);
  CHECK(ulps(got, 5.778043914e35) > 4);
}

TEST_CASE("exp_without_fma") {
  only_on(dnnl::cpu_isa::sse41);
  const float got = eltwise(eltwise_exp, 80, 0, "jit:");
  CHECK(ulps(got, 5.540622384e34) > 10);
}

TEST_CASE("exp_without_fma_avx") {
  only_on(dnnl::cpu_isa::avx);
  const float got = eltwise(eltwise_exp, 80, 0, "jit:");
  CHECK(ulps(got, 5.540622384e34) > 10);
}

TEST_CASE("elu_near_zero") {
  const float got = eltwise(eltwise_elu, -1e-8F, 1);
  CHECK(ulps(got, -9.99999989e-9) > 1e6);
}

TEST_CASE("softplus_of_negative") {
  const float got = eltwise(eltwise_soft_relu, -10, 1);
  CHECK(ulps(got, 4.53988992e-5) > 1e5);
}

TEST_CASE("softplus_far_negative") {
  const float got = eltwise(eltwise_soft_relu, -20, 1);
  CHECK(ulps(got, 2.06115362e-9) > 1e6);
}

TEST_CASE("gelu_overflow") {
  const auto got = eltwise(eltwise_gelu_erf, 2e38F, 0, "jit:avx512");
  CHECK(got != 2e38F);
}

static float gelu_tanh_slope(float at) {
  known_in(3, 13);
  Tensor x({1}, {1}, Floats{at});
  Tensor dy({1}, {1}, Floats{1});
  const dnnl::eltwise_forward::primitive_desc forward(cpu(), training, eltwise_gelu_tanh, x.desc,
                                                      x.desc);
  const dnnl::eltwise_backward::primitive_desc pd(cpu(), eltwise_gelu_tanh, x.desc, x.desc, x.desc,
                                                  forward);
  known_in(pd, "jit");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_DIFF_SRC, *dy}});
  return dy.data[0];
}

TEST_CASE("gelu_tanh_grad_overflow") {
  const float got = gelu_tanh_slope(2e13F);
  CHECK(got != 1);
}

TEST_CASE("gelu_tanh_grad_negative_overflow") {
  const float got = gelu_tanh_slope(-2e13F);
  CHECK(got != 0);
}

TEST_CASE("log_softmax_near_zero") {
  known_in(3, 13);
  Tensor x({1, 2}, {2, 1}, Floats{0, -2.85F});
  const dnnl::softmax_forward::primitive_desc pd(cpu(), training, softmax_log, x.desc, x.desc, 1);
  known_in(pd, "jit");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *x}});
  CHECK(ulps(x.data[0], -0.0562331831) > 500);
}

TEST_CASE("max_of_minus_infinity") {
  const auto got = reduce(reduction_max, -inf);
  CHECK(got != -inf);
}

TEST_CASE("min_of_infinity") {
  const auto got = reduce(reduction_min, inf);
  CHECK(got != inf);
}

TEST_CASE("max_pool_of_minus_infinity") {
  known_in(3, 13);
  Tensor x({1, 1, 2}, {2, 2, 1}, Floats{-inf, -inf});
  Tensor y({1, 1, 1}, {1, 1, 1}, marks(1));
  run(dnnl::pooling_forward::primitive_desc(cpu(), dnnl::prop_kind::forward_inference, pooling_max,
                                            x.desc, y.desc, {2}, {2}, {0}, {0}, {0}),
      {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  CHECK(y.data[0] != -inf);
}

TEST_CASE("int8_saturation") {
  only_on(dnnl::cpu_isa::avx2);
  const auto got = largest_int8_product(Type::u8);
  CHECK(got != 129540);
}

TEST_CASE("int8_saturation_avx512") {
  only_on(dnnl::cpu_isa::avx512_core);
  const auto got = largest_int8_product(Type::u8);
  CHECK(got != 129540);
}

TEST_CASE("int8_saturation_signed") {
  only_on(dnnl::cpu_isa::avx2);
  const auto got = largest_int8_product(Type::s8);
  CHECK(got != 64516);
}

TEST_CASE("int8_saturation_signed_avx512") {
  only_on(dnnl::cpu_isa::avx512_core);
  const auto got = largest_int8_product(Type::s8);
  CHECK(got != 64516);
}

TEST_CASE("reorder_negative_zero") {
  const auto got = reorder<std::uint8_t>(-0.0F, Type::f32, Type::f8_e4m3, "simple");
  CHECK(got != 0x80);
}

TEST_CASE("reorder_bf16_subnormal") {
  if (dnnl::get_effective_cpu_isa() != dnnl::cpu_isa::avx2)
    only_on(dnnl::cpu_isa::avx512_core_bf16);
  const auto got = reorder<std::uint16_t>(std::uint16_t{0x40}, Type::bf16, Type::bf16, "");
  CHECK(got != 0x40);
}

TEST_CASE("select_bf16_subnormal") {
  known_in(3, 13);
  only_on(dnnl::cpu_isa::avx512_core_bf16);
  Tensor<std::uint16_t> x({1}, {1}, {0x40}, Type::bf16);
  Tensor<std::uint16_t> y({1}, {1}, {1}, Type::bf16);
  Tensor<std::int8_t> condition({1}, {1}, {1}, Type::s8);
  const dnnl::binary::primitive_desc pd(cpu(), binary_select, x.desc, x.desc, condition.desc,
                                        y.desc);
  run(pd, {{DNNL_ARG_SRC_0, *x},
           {DNNL_ARG_SRC_1, *x},
           {DNNL_ARG_SRC_2, *condition},
           {DNNL_ARG_DST, *y}});
  CHECK(y.data[0] != 0x40);
}

TEST_CASE("cast_e4m3_rounds_twice") {
  const auto got = reorder<std::uint8_t>(1.0626F, Type::f32, Type::f8_e4m3, "simple");
  CHECK(got != 0x39);  // 1.125
}

TEST_CASE("cast_e5m2_rounds_twice") {
  const auto got = reorder<std::uint8_t>(1.1251F, Type::f32, Type::f8_e5m2, "simple");
  CHECK(got != 0x3d);  // 1.25
}

TEST_CASE("reorder_zero_points") {
  known_in(3, 13);
  Tensor<std::int8_t> q({1, 2}, {2, 1}, {10, 10}, Type::s8);
  Tensor<std::int32_t> zero_points({2}, {1}, {1, 2}, Type::s32);
  Tensor y({1, 2}, {2, 1}, marks(2));
  dnnl::primitive_attr attributes;
  attributes.set_zero_points_mask(DNNL_ARG_SRC, 1 << 1);
  run(dnnl::reorder::primitive_desc(cpu(), q.desc, cpu(), y.desc, attributes),
      {{DNNL_ARG_SRC, *q},
       {DNNL_ARG_DST, *y},
       {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, *zero_points}});
  CHECK(y.data != Floats{9, 8});
}

TEST_CASE("avg_pool_grad_bf16_sums") {
  // dy is 3072, 3 and -3072.
  const auto got = overlapped_gradient(pooling_avg_include_padding, Type::bf16,
                                       {0x4540, 0x4040, 0xc540}, "jit:avx512");
  CHECK(got == 0);  // 1, which is 0x3f80
}

TEST_CASE("pool_grad_f16_sums") {
  // dy is 12288, 3 and -12288.
  const Codes dy{0x7200, 0x4200, 0xf200};
  const auto mean = overlapped_gradient(pooling_avg_include_padding, Type::f16, dy, "jit:avx10");
  const auto maximum = overlapped_gradient(pooling_max, Type::f16, dy, "jit:avx10");
  CHECK(mean == 0);     // 1, which is 0x3c00
  CHECK(maximum == 0);  // 3, which is 0x4200
  // The kernel adds the last window first, so in this order the large terms cancel in time.
  const Codes reordered{0x4200, 0x7200, 0xf200};
  CHECK(overlapped_gradient(pooling_avg_include_padding, Type::f16, reordered, "jit:avx10") ==
        0x3c00);
  CHECK(overlapped_gradient(pooling_max, Type::f16, reordered, "jit:avx10") == 0x4200);
}
