// The faults that random graphs have found, and the catalogue has not. A crash is in crashes.cpp.

#include "library.hpp"

TEST_CASE("softmax_grad_output_strides") {
  known_in(3, 13);
  const auto gradient = [](const Dims& strides) {
    Tensor y({2, 2}, {2, 1}, Floats{0.5, 0.5, 0.5, 0.5});
    Tensor dy({2, 2}, {2, 1}, Floats{4, 0, 8, 0});
    Tensor dx({2, 2}, strides, marks(4));
    const dnnl::softmax_forward::primitive_desc hint(cpu(), training, softmax_accurate, y.desc,
                                                     y.desc, 1);
    run(dnnl::softmax_backward::primitive_desc(cpu(), softmax_accurate, dx.desc, dy.desc, y.desc, 1,
                                               hint),
        {{DNNL_ARG_DST, *y}, {DNNL_ARG_DIFF_DST, *dy}, {DNNL_ARG_DIFF_SRC, *dx}});
    return dx.data;
  };
  CHECK(gradient({2, 1}) == Floats{1, -1, 2, -2});
  CHECK(gradient({1, 2}) != Floats{1, 2, -1, -2});
}

TEST_CASE("pool_grad_scratchpad") {
  known_in(3, 13);
  using Halves = std::vector<std::uint16_t>;
  constexpr std::uint16_t one = 0x3f80;
  constexpr std::int64_t step = 1024;
  Tensor dy({1, 1, 1}, {1, 1, 1}, Halves{one}, Type::bf16);
  Tensor dx({1, 1, 2}, {2 * step, 2 * step, step}, Halves(2 * step), Type::bf16);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto mean = pooling_avg_exclude_padding;
  const dnnl::pooling_forward::primitive_desc hint(cpu(), training, mean, dx.desc, dy.desc, {2},
                                                   {2}, {0}, {0}, {0}, dnnl::primitive_attr(),
                                                   true);
  if (!hint) SKIP("this CPU has no bf16 pooling");
  const dnnl::pooling_backward::primitive_desc pd(cpu(), mean, dx.desc, dy.desc, {2}, {2}, {0}, {0},
                                                  {0}, hint, attributes);
  const std::size_t asked = pd.scratchpad_desc().get_size() / sizeof(float);
  Floats room = marks(asked + (2 * step));
  run(pd, {{DNNL_ARG_DIFF_DST, *dy},
           {DNNL_ARG_DIFF_SRC, *dx},
           {DNNL_ARG_SCRATCHPAD, {pd.scratchpad_desc(), cpu(), room.data()}}});
  CHECK(Floats(room.end() - (2 * step), room.end()) != marks(2 * step));
}

TEST_CASE("matmul_unit_batch_stride") {
  known_in(3, 13);
  const auto product = [](std::int64_t first_stride) {
    Tensor a({1, 1, 1, 3}, {3, 3, 3, 1}, Floats(3, 1));
    Tensor b({1, 7, 3, 2}, {first_stride, 3, 1, 21}, Floats(42, 1));
    b.data.resize(1024, mark);
    Tensor c({1, 7, 1, 2}, {14, 2, 2, 1}, marks(14));
    const dnnl::matmul::primitive_desc pd(cpu(), a.desc, b.desc, c.desc);
    known_in(pd, "brg_matmul");
    run(pd, {{DNNL_ARG_SRC, *a}, {DNNL_ARG_WEIGHTS, *b}, {DNNL_ARG_DST, *c}});
    return c.data;
  };
  CHECK(product(21) != Floats(14, 3));
}

TEST_CASE("reorder_scale_axes") {
  known_in(3, 13);
  const auto scaled = [](int mask) {
    using Bytes = std::vector<std::int8_t>;
    Tensor x({2, 1, 2}, {2, 2, 1}, Floats(4, 24));
    Tensor scales({4}, {1}, Floats{1, 2, 3, 4});
    Tensor y({2, 1, 2}, {2, 2, 1}, Bytes(4), Type::s8);
    dnnl::primitive_attr attributes;
    attributes.set_scales_mask(DNNL_ARG_DST, mask);
    run(dnnl::reorder::primitive_desc(cpu(), x.desc, cpu(), y.desc, attributes),
        {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}, {DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, *scales}});
    return y.data == Bytes{24, 12, 8, 6};
  };
  CHECK(scaled(0b111));
  CHECK_FALSE(scaled(0b101));
}

TEST_CASE("abs_negative_zero") {
  known_in(3, 13);
  Tensor x({2}, {2}, Floats{0, mark, -1, mark});
  const dnnl::eltwise_forward::primitive_desc pd(cpu(), training, eltwise_abs, x.desc, x.desc);
  known_in(pd, "ref");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *x}});
  CHECK(x.data[2] == 1);
  CHECK(std::signbit(x.data[0]));
}

TEST_CASE("conv_bf16_batch_stride") {
  known_in(3, 13);
  using Halves = std::vector<std::uint16_t>;
  constexpr std::uint16_t one = 0x3f80;
  constexpr std::uint16_t two = 0x4000;
  Tensor x({2, 1, 1, 1}, {3, 1, 1, 1}, Halves{one, 0, 0, two, 0, 0}, Type::bf16);
  Tensor w({1, 1, 1, 1}, {1, 1, 1, 1}, Halves{one}, Type::bf16);
  Tensor y({2, 1, 1, 1}, {1, 1, 1, 1}, Halves(2), Type::bf16);
  const dnnl::convolution_forward::primitive_desc pd(cpu(), training, convolution_direct, x.desc,
                                                     w.desc, y.desc, {1, 1}, {0, 0}, {0, 0},
                                                     dnnl::primitive_attr(), true);
  if (!pd) SKIP("this CPU has no bf16 convolution");
  known_in(pd, "x64:gemm");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_WEIGHTS, *w}, {DNNL_ARG_DST, *y}});
  CHECK(y.data == Halves{one, 0});
}
