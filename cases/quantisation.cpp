// Quantisation, and products of quantised matrices.

#include <cmath>

#include "cases/common.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

using enum DType;

void add_quantisation(Cases& cases) {
  const Fill scale = Fill::uniform(0.01, 0.05);
  const ShapeList per_tensor =
      each(elementwise_shapes(), [](const Shape& s) { return Shapes{s, {}}; });
  const Fill zero_point = Fill::integers(0, 20);
  const ShapeList per_channel{{{5, 33}, {33}}, {{2, 16, 3, 5}, {16, 1, 1}}};
  const auto quantize = [&](const char* dtype) -> Case& {
    return cases.add("quantize", {{"dtype", dtype}})
        .pin(1, scale)
        .keep_wide(1)
        .pin(2, i32, zero_point)
        .fills(Fill::normal, Fill::wide, Fill::zeros, Fill::tiny);
  };
  quantize("i8").shapes(per_tensor);
  quantize("u8").label("u8").shapes(per_channel);
  quantize("i8")
      .label("ties")
      .shapes(per_channel)
      .shapes({{{257}, {}}, {{4, 33}, {}}})
      .fills(Fill::halves)
      .pin(1, Fill::ones);
  cases.add("dequantize")
      .shapes(per_tensor)
      .shapes(per_channel)
      .dtypes({i8, u8})
      .fills(Fill::normal, Fill::special)
      .pin(1, f32, scale)
      .pin(2, i32, zero_point);

  const auto fake = [&](const Attributes& attributes) -> Case& {
    return cases.add("fake_quant_per_channel", attributes)
        .pin(1, Fill::uniform(-2, -0.5))
        .pin(2, Fill::uniform(0.5, 2));
  };
  const auto channels = [](const Shape& s) { return Shapes{s, {s.back()}}; };
  fake({})
      .shapes(each(row_shapes(), channels))
      .fills(Fill::normal, Fill::wide, Fill::zeros, Fill::halves);
  fake({{"bits", 4}, {"narrow_range", 1}}).label("narrow_4").shapes(each(block_shapes(), channels));
  fake({})
      .label("zero_outside")
      .shapes(each(block_shapes(), channels))
      .pin(1, Fill::uniform(0.1, 0.4));
}

/// Neighbours differ up to 64 times, so that the scale of the wrong group shows.
Fill group_scales() {
  return {"scales", [](const Fill::Element& e) { return std::exp2(-6 * unit_interval(e.bits)); }};
}

void add_groups(Cases& cases) {
  const ShapeList rows{{{5, 96}, {5, 3}, {}}, {{2, 3, 70}, {2, 3, 3}, {}}};
  const Attributes of_32{{"group", Shape{32}}};
  for (const char* dtype : {"i4", "u4", "e2m1", "e4m3", "e5m2", "i16"}) {
    cases.add("quantize", of_32.with("dtype", dtype))
        .label(std::string("groups_") + dtype)
        .shapes(rows)
        .dtypes({f32, bf16})
        .pin(1, dtype[0] == 'e' ? e8m0 : f32, group_scales())
        .pin(2, i32, dtype[0] == 'u' ? Fill::integers(6, 9) : Fill::integers(0, 0));
  }
  cases.add("quantize", {{"dtype", "i4"}})
      .label("ties_i4")
      .shapes({{{5, 33}, {}}})
      .dtypes({f32})
      .fills(Fill::halves)
      .pin(1, Fill::ones)
      .pin(2, i32, Fill::integers(0, 0));
  cases.add("dequantize", of_32.with("dtype", "bf16"))
      .label("mx")
      .shapes(rows)
      .dtypes({e2m1, e4m3, e5m2})
      .fills(Fill::gaussian(0, 3))
      .pin(1, e8m0, group_scales())
      .pin(2, i32, Fill::integers(0, 0));
  cases.add("dequantize")
      .label("groups")
      .shapes({{{128, 6}, {4, 6}}, {{64, 10}, {1, 10}}, {{6, 48}, {2, 3}}})
      .dtypes({u4, i4, i8, u16})
      .pin(1, f32, group_scales())
      .pin(2, i32, Fill::integers(0, 7));
}

/// a [m, k] and b [k, n], with one scale for each group along k, or for a group of 0 one in all.
Shapes scaled_product(std::int64_t m, std::int64_t k, std::int64_t n, std::int64_t a_group,
                      std::int64_t b_group) {
  return {{m, k},
          {k, n},
          a_group == 0 ? Shape{} : Shape{m, (k + a_group - 1) / a_group},
          b_group == 0 ? Shape{} : Shape{(k + b_group - 1) / b_group, n}};
}

/// A matrix, one row, and a long row.
ShapeList scaled_products(std::int64_t a_group, std::int64_t b_group) {
  return {scaled_product(5, 256, 8, a_group, b_group), scaled_product(1, 384, 4, a_group, b_group),
          scaled_product(3, 200, 5, a_group, b_group),
          scaled_product(1, 9216, 2, a_group, b_group)};
}

void add_quantised_weights(Cases& cases) {
  const auto weights = [&](DType dtype, std::int64_t group) -> Case& {
    return cases.add("scaled_matmul", {{"b_group", Shape{group, 1}}})
        .dtypes({f32, f16, bf16})
        .pin(1, dtype, Fill::normal)
        .pin(2, f32, Fill::ones)
        .pin(3, group_scales());
  };
  weights(i4, 32)
      .shapes(scaled_products(0, 32))
      .shapes({scaled_product(17, 96, 18, 0, 32),
               scaled_product(0, 32, 2, 0, 32),
               scaled_product(9, 800, 130, 0, 32),
               scaled_product(3, 9216, 1, 0, 32),
               {{2, 3, 64}, {2, 64, 4}, {}, {2, 2, 4}}})
      .shapes(around_vector_widths([](std::int64_t k) { return scaled_product(2, k, 2, 0, 32); }))
      .fills(Fill::normal, Fill::positive, Fill::small_integers, Fill::wide, Fill::rare_special);
  // In bf16, a scale that is 1% off barely shows in a few dozen results.
  weights(i4, 32).label("many_results").shapes({scaled_product(24, 128, 40, 0, 32)});
  weights(i4, 16).label("group_16").shapes(scaled_products(0, 16));
  weights(i8, 64).label("i8_group_64").shapes(scaled_products(0, 64));
  ShapeList shifted = scaled_products(0, 128);
  for (Shapes& shapes : shifted) shapes.insert(shapes.end(), {{}, Shape(shapes[3])});
  weights(u4, 128)
      .label("zero_point")
      .shapes(shifted)
      .pin(4, f32, Fill::ones)
      .pin(5, u4, Fill::integers(5, 10));
  // ggml's formats: rows of groups of 32, with scales in f16.
  for (const DType codes : {i4, i8}) {
    cases.add("scaled_matmul", {{"transpose_b", 1}})
        .label(codes == i4 ? "q4_0" : "q8_0")
        .shapes({{{5, 192}, {7, 192}, {}, {7, 6}}, {{1, 4128}, {16, 4128}, {}, {16, 129}}})
        .dtypes({f32})
        .fills(Fill::normal, Fill::positive, Fill::wide)
        .pin(1, codes, Fill::normal)
        .pin(2, f32, Fill::ones)
        .pin(3, f16, group_scales());
  }
  cases.add("scaled_matmul", {{"transpose_b", 1}})
      .label("transposed")
      .shapes({{{5, 192}, {7, 192}, {}, {7, 4}}})
      .dtypes({bf16, f32})
      .pin(1, i4, Fill::normal)
      .pin(2, f32, Fill::ones)
      .pin(3, group_scales());
}

void add_block_formats(Cases& cases) {
  const auto both = [&](const char* label, const std::vector<DType>& elements, DType scale,
                        const Attributes& a) -> Case& {
    return cases.add("scaled_matmul", a)
        .label(label)
        .dtypes(elements)
        .fills(Fill::gaussian(0, 3))
        .pin(2, scale, group_scales())
        .pin(3, scale, group_scales());
  };
  const auto groups = [](std::int64_t k, std::int64_t n = 1) {
    return Attributes{{"a_group", Shape{1, k}}, {"b_group", Shape{k, n}}};
  };
  both("fp8", {e4m3, e5m2}, f32, {{"dtype", "bf16"}}).shapes(scaled_products(0, 0));
  both("by_rows", {e4m3, i8}, f32, {}).shapes({{{5, 257}, {257, 8}, {5, 1}, {1, 8}}});
  both("fp8_blocks", {e4m3}, f32, groups(128, 128).with("dtype", "bf16"))
      .shapes({{{3, 256}, {256, 256}, {3, 2}, {2, 2}}, {{1, 130}, {130, 129}, {1, 2}, {2, 2}}});
  both("mxfp8", {e4m3, e5m2}, e8m0, groups(32)).shapes(scaled_products(32, 32));
  both("mxfp4", {e2m1}, e8m0, groups(32).with("dtype", "bf16")).shapes(scaled_products(32, 32));
  ShapeList with_tensor_scale = scaled_products(16, 16);
  for (Shapes& shapes : with_tensor_scale) shapes.emplace_back();
  both("nvfp4", {e2m1}, e4m3, groups(16))
      .shapes(with_tensor_scale)
      .pin(4, f32, Fill::uniform(0.01, 0.1));
}

}  // namespace

void add_quantisation_cases(Cases& cases) {
  add_quantisation(cases);
  add_groups(cases);
  add_quantised_weights(cases);
  add_block_formats(cases);
}

}  // namespace opdiff
