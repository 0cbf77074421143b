// Results that are wrong for some strides or sizes. Where it can, each test first shows that the
// same values give the right result when they are dense. No two tests share a shape, because the
// primitive cache would let one change what the other runs.

#include "library.hpp"

namespace {

template <class T>
std::vector<T> binary(dnnl::algorithm algorithm, Tensor<> x, Tensor<> y, Tensor<T> z) {
  run(dnnl::binary::primitive_desc(cpu(), algorithm, x.desc, y.desc, z.desc),
      {{DNNL_ARG_SRC_0, *x}, {DNNL_ARG_SRC_1, *y}, {DNNL_ARG_DST, *z}});
  return z.data;
}

Floats plus_ten(const Dims& dims, const Dims& strides, std::size_t count) {
  return binary(binary_add, {dims, strides, counting(count, 1)}, {{1, 1, 1, 1}, {1, 1, 1, 1}, {10}},
                Tensor(dims, strides, marks(count)));
}

/// Picks `y` everywhere. The condition and the result have the layout of `x`.
Floats second_of(Tensor<> x, Tensor<> y) {
  Tensor condition(x.desc.get_dims(), x.desc.get_strides(), std::vector<std::int8_t>(x.data.size()),
                   Type::s8);
  Tensor z(x.desc.get_dims(), x.desc.get_strides(), marks(x.data.size()));
  run(dnnl::binary::primitive_desc(cpu(), binary_select, x.desc, y.desc, condition.desc, z.desc),
      {{DNNL_ARG_SRC_0, *x},
       {DNNL_ARG_SRC_1, *y},
       {DNNL_ARG_SRC_2, *condition},
       {DNNL_ARG_DST, *z}});
  return z.data;
}

Floats matmul(Tensor<> a, Tensor<> b, Tensor<> c) {
  run(dnnl::matmul::primitive_desc(cpu(), a.desc, b.desc, c.desc),
      {{DNNL_ARG_SRC, *a}, {DNNL_ARG_WEIGHTS, *b}, {DNNL_ARG_DST, *c}});
  return c.data;
}

}  // namespace

TEST_CASE("binary_unwritten") {
  known_in(3, 13);
  CHECK(plus_ten({2, 2, 1, 2}, {4, 2, 4, 1}, 8) != counting(8, 11));
}

TEST_CASE("binary_stale_cache") {
  known_in(3, 13);
  plus_ten({2, 2, 1, 3}, {6, 3, 6, 1}, 12);
  CHECK(plus_ten({2, 2, 1, 3}, {6, 3, 3, 1}, 12) != counting(12, 11));
  const int capacity = dnnl::get_primitive_cache_capacity();
  dnnl::set_primitive_cache_capacity(0);
  CHECK(plus_ten({2, 2, 1, 3}, {6, 3, 3, 1}, 12) == counting(12, 11));
  dnnl::set_primitive_cache_capacity(capacity);
}

TEST_CASE("binary_unit_strides") {
  known_in(3, 13);
  const Tensor zeros({2, 2, 1, 4}, {8, 4, 4, 1}, Floats(16));
  const Tensor y({2, 2, 1, 4}, {8, 4, 8, 1}, counting(16));
  CHECK(binary(binary_add, zeros, y, zeros) != counting(16));
}

TEST_CASE("select_unwritten") {
  known_in(3, 13);
  CHECK(second_of({{2, 2, 1, 5}, {10, 5, 10, 1}, Floats(20)}, {{1, 1, 1, 1}, {1, 1, 1, 1}, {10}}) !=
        Floats(20, 10));
}

TEST_CASE("select_unit_strides") {
  known_in(3, 13);
  CHECK(second_of({{2, 2, 1, 6}, {12, 6, 6, 1}, Floats(24)},
                  {{2, 2, 1, 6}, {12, 6, 12, 1}, counting(24)}) != counting(24));
}

TEST_CASE("binary_byte_output_order") {
  known_in(3, 13);
  using Bytes = std::vector<std::uint8_t>;
  const auto greater = [](const Dims& strides) {
    return binary(binary_gt, {{2, 2}, {2, 1}, {0, 1, 0, 0}}, {{2, 2}, {2, 1}, Floats(4)},
                  Tensor({2, 2}, strides, Bytes(4), Type::u8));
  };
  CHECK(greater({2, 1}) == Bytes{0, 1, 0, 0});
  CHECK(greater({1, 2}) != Bytes{0, 0, 1, 0});
}

TEST_CASE("binary_post_op_order") {
  known_in(3, 13);
  const auto zeros_plus_row = [](const Dims& strides) {
    Tensor x({1, 2, 2, 2}, strides, Floats(8));
    Tensor row({1, 1, 1, 2}, {2, 2, 2, 1}, Floats{1, 2});
    run(dnnl::binary::primitive_desc(cpu(), binary_add, x.desc, x.desc, x.desc, then_add(row)),
        {{DNNL_ARG_SRC_0, *x}, {DNNL_ARG_SRC_1, *x}, {post_operand, *row}, {DNNL_ARG_DST, *x}});
    return x.data;
  };
  CHECK(zeros_plus_row({8, 4, 2, 1}) == Floats{1, 2, 1, 2, 1, 2, 1, 2});
  CHECK(zeros_plus_row({8, 1, 4, 2}) != Floats{1, 1, 2, 2, 1, 1, 2, 2});
}

TEST_CASE("eltwise_rank_6") {
  known_in(3, 13);
  const auto absolute = [](const Dims& dims, const Dims& strides) {
    Tensor x(dims, strides, Floats{-1, -2, mark, -3, -4, mark});
    run(dnnl::eltwise_forward::primitive_desc(cpu(), training, eltwise_abs, x.desc, x.desc),
        {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *x}});
    return x.data;
  };
  const Floats right{1, 2, mark, 3, 4, mark};
  CHECK(absolute({1, 1, 1, 2, 2}, {6, 6, 6, 3, 1}) == right);
  CHECK(absolute({1, 1, 1, 1, 2, 2}, {6, 6, 6, 6, 3, 1}) != right);
}

TEST_CASE("softmax_unit_axis") {
  known_in(3, 13);
  Tensor x({3, 1, 2}, {2, 4, 1}, counting(6));
  Tensor y({3, 1, 2}, {2, 4, 1}, marks(6));
  run(dnnl::softmax_forward::primitive_desc(cpu(), training, softmax_accurate, x.desc, y.desc, 1),
      {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  CHECK(y.data[0] == 1);
  CHECK(y.data != Floats(6, 1));
}

TEST_CASE("layer_norm_strides") {
  known_in(3, 13);
  const auto normalise = [](Tensor<> x) {
    Tensor y({2, 2}, {2, 1}, marks(4));
    run(dnnl::layer_normalization_forward::primitive_desc(cpu(), dnnl::prop_kind::forward_inference,
                                                          x.desc, y.desc, 0, {}),
        {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
    return y.data;
  };
  CHECK(normalise({{2, 2}, {2, 1}, {1, 3, 5, 7}}) == Floats{-1, 1, -1, 1});
  CHECK(normalise({{2, 2}, {3, 1}, {1, 3, mark, 5, 7, mark}}) != Floats{-1, 1, -1, 1});
}

TEST_CASE("pool_grad_gaps") {
  known_in(3, 13);
  Tensor dy({1, 1, 1}, {1, 1, 1}, Floats{2});
  Tensor dx({1, 1, 2}, {4, 4, 2}, marks(4));
  const auto mean = pooling_avg_exclude_padding;
  const dnnl::pooling_forward::primitive_desc hint(cpu(), training, mean, dx.desc, dy.desc, {2},
                                                   {2}, {0}, {0}, {0});
  run(dnnl::pooling_backward::primitive_desc(cpu(), mean, dx.desc, dy.desc, {2}, {2}, {0}, {0}, {0},
                                             hint),
      {{DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_DIFF_SRC, *dx}});
  CHECK(dx.data[0] == 1);
  CHECK(dx.data != Floats{1, mark, 1, mark});
}

TEST_CASE("matmul_empty_sum") {
  known_in(3, 13);
  CHECK(matmul({{1, 0}, {1, 1}, {0}}, {{0, 2}, {2, 1}, {0}}, {{1, 2}, {2, 1}, marks(2)}) !=
        Floats{0, 0});
}

TEST_CASE("matmul_slice") {
  Floats identities;
  for (int i = 0; i < 4; ++i) identities.insert(identities.end(), {1, 0, 0, 1});
  const Floats got =
      matmul({{2, 2, 2, 2}, {16, 4, 2, 1}, counting(32)}, {{2, 2, 2, 2}, {8, 4, 2, 1}, identities},
             {{2, 2, 2, 2}, {8, 4, 2, 1}, marks(16)});
  const Floats right{0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23};
  const dnnl::version_t& v = *dnnl::version();
  if (std::tuple(v.major, v.minor, v.patch) >= std::tuple(3, 13, 4)) {
    CHECK(got == right);
    return;
  }
  known_in(3, 12);
  CHECK(got != right);
}

TEST_CASE("matmul_bias_strides") {
  known_in(3, 13);
  const auto zeros_plus = [](Tensor<> bias) {
    Tensor zeros({2, 2}, {2, 1}, Floats(4));
    Tensor c({2, 2}, {2, 1}, marks(4));
    run(dnnl::matmul::primitive_desc(cpu(), zeros.desc, zeros.desc, bias.desc, c.desc),
        {{DNNL_ARG_SRC, *zeros},
         {DNNL_ARG_WEIGHTS, *zeros},
         {DNNL_ARG_BIAS, *bias},
         {DNNL_ARG_DST, *c}});
    return c.data;
  };
  CHECK(zeros_plus({{1, 2}, {2, 1}, {1, 2}}) == Floats{1, 2, 1, 2});
  CHECK(zeros_plus({{1, 2}, {4, 2}, {1, mark, 2, mark}}) != Floats{1, 2, 1, 2});
}

TEST_CASE("matmul_post_op_strides") {
  known_in(3, 13);
  const auto zeros_plus = [](Tensor<> z) {
    Tensor zeros({2, 2, 2, 2}, {8, 4, 2, 1}, Floats(16));
    Tensor c = zeros;
    run(dnnl::matmul::primitive_desc(cpu(), zeros.desc, zeros.desc, c.desc, then_add(z)),
        {{DNNL_ARG_SRC, *zeros},
         {DNNL_ARG_WEIGHTS, *zeros},
         {post_operand, *z},
         {DNNL_ARG_DST, *c}});
    return Floats(c.data.begin(), c.data.begin() + 4);
  };
  CHECK(zeros_plus({{1, 1, 2, 2}, {4, 4, 2, 1}, {1, 2, 3, 4}}) == Floats{1, 2, 3, 4});
  CHECK(zeros_plus({{1, 1, 2, 2}, {4, 4, 1, 2}, {1, 3, 2, 4}}) != Floats{1, 2, 3, 4});
}

TEST_CASE("conv_post_op_gaps") {
  known_in(3, 13);
  Tensor x({2, 1, 1, 2}, {2, 2, 2, 1}, Floats(4));
  Tensor w({2, 1, 1, 1}, {1, 1, 1, 1}, Floats(2));
  Tensor z({1, 2, 1, 1}, {2, 1, 1, 1}, Floats{1, 2});
  Tensor y({2, 2, 1, 2}, {6, 2, 2, 1}, marks(12));
  const dnnl::convolution_forward::primitive_desc pd(cpu(), training, convolution_direct, x.desc,
                                                     w.desc, y.desc, {1, 1}, {0, 0}, {0, 0},
                                                     then_add(z));
  known_in(pd, "x64:gemm");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_WEIGHTS, *w}, {post_operand, *z}, {DNNL_ARG_DST, *y}});
  CHECK(y.data[0] == 1);
  CHECK(y.data != Floats{1, 1, 2, 2, mark, mark, 1, 1, 2, 2, mark, mark});
}

TEST_CASE("conv_grad_batch_stride") {
  known_in(3, 13);
  Tensor x({2, 1, 1, 2}, {2, 2, 2, 1}, Floats{1, 1, 1, 1});
  Tensor dy({2, 1, 1, 2}, {4, 2, 2, 1}, Floats{1, 2, mark, mark, 3, 4, mark, mark});
  Tensor dw({1, 1, 1, 1}, {1, 1, 1, 1}, marks(1));
  const dnnl::convolution_forward::primitive_desc hint(cpu(), training, convolution_direct, x.desc,
                                                       dw.desc, dy.desc, {1, 1}, {0, 0}, {0, 0});
  const dnnl::convolution_backward_weights::primitive_desc pd(
      cpu(), convolution_direct, x.desc, dw.desc, dy.desc, {1, 1}, {0, 0}, {0, 0}, hint);
  known_in(pd, "x64:gemm");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_DIFF_WEIGHTS, *dw}});
  CHECK(dw.data[0] != 10);
}

TEST_CASE("conv_grad_groups") {
  known_in(3, 13);
  Tensor dy({1, 4, 1, 2}, {1, 2, 2, 1}, counting(8));
  Tensor w({2, 2, 1, 1, 1}, {2, 1, 1, 1, 1}, Floats{1, 0, 1, 0});
  Tensor dx({1, 2, 1, 2}, {4, 2, 2, 1}, marks(4));
  const dnnl::convolution_forward::primitive_desc hint(cpu(), training, convolution_direct, dx.desc,
                                                       w.desc, dy.desc, {1, 1}, {0, 0}, {0, 0});
  const dnnl::convolution_backward_data::primitive_desc pd(
      cpu(), convolution_direct, dx.desc, w.desc, dy.desc, {1, 1}, {0, 0}, {0, 0}, hint);
  known_in(pd, "x64:gemm");
  run(pd, {{DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_WEIGHTS, *w}, {DNNL_ARG_DIFF_SRC, *dx}});
  CHECK(dx.data[1] == 1);
  CHECK(dx.data != Floats{0, 1, 4, 5});
}
