// Faults in the primitives of language and vision models.

#include "library.hpp"

namespace {

/// A row of ones times weights [k, 1] that are all 1, with a scale of 1 for each `group` of them.
float product_with_nibbles(dnnl::memory::dim k, dnnl::memory::dim group) {
  known_in(3, 13);
  Tensor a({1, k}, {k, 1}, Floats(k, 1));
  Tensor b({k, 1}, {1, 1}, std::vector<std::uint8_t>(k, 0x11), Type::s4);
  Tensor scales({k / group}, {1}, Floats(k / group, 1));
  Tensor c({1, 1}, {1, 1}, marks(1));
  dnnl::primitive_attr attributes;
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict, true);
  attributes.set_scales(DNNL_ARG_WEIGHTS, group < k ? 1 : 0, group < k ? Dims{group, 1} : Dims{});
  const dnnl::matmul::primitive_desc pd(cpu(), a.desc, b.desc, c.desc, attributes);
  known_in(pd, "brg_matmul");
  run(pd, {{DNNL_ARG_SRC, *a},
           {DNNL_ARG_WEIGHTS, *b},
           {DNNL_ARG_DST, *c},
           {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, *scales}});
  return c.data[0];
}

}  // namespace

TEST_CASE("matmul_int4_odd_rows") {
  const float one = product_with_nibbles(1, 1);
  const float grouped = product_with_nibbles(9216, 32);
  CHECK(one != 1);
  CHECK(grouped != 9216);
}

TEST_CASE("reorder_nibble_gaps") {
  known_in(3, 13);
  Tensor x({2}, {1}, Floats{1, 1});
  Tensor y({2}, {16}, std::vector<std::uint8_t>(16, 0xff), Type::f4_e2m1);
  run(dnnl::reorder::primitive_desc(cpu(), x.desc, cpu(), y.desc),
      {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  CHECK(y.data[0] >> 4 != 0xf);
}

TEST_CASE("reorder_integer_to_nibbles") {
  known_in(3, 13);
  Tensor x({2}, {1}, std::vector<std::uint8_t>{1, 1}, Type::u8);
  for (const Type type : {Type::u4, Type::s4, Type::f4_e2m1}) {
    Tensor y({2}, {1}, std::vector<std::uint8_t>{0xcc}, type);
    const dnnl::reorder::primitive_desc pd(cpu(), x.desc, cpu(), y.desc);
    known_in(pd, "jit_direct_copy");
    run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
    CHECK(y.data[0] == 0xcc);
  }
}

TEST_CASE("resampling_unit_strides") {
  known_in(3, 13);
  Tensor x({1, 1, 1, 1}, {98, 3, 2, 3}, Floats(16, 5));
  Tensor y({1, 1, 2, 1}, {2, 2, 1, 1}, marks(8));
  const dnnl::resampling_forward::primitive_desc pd(cpu(), training, resampling_linear, x.desc,
                                                    y.desc);
  known_in(pd, "jit");
  run(pd, {{DNNL_ARG_SRC, *x}, {DNNL_ARG_DST, *y}});
  CHECK(y.data != Floats{5, 5, mark, mark, mark, mark, mark, mark});
}
