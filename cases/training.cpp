// Quantisation, losses and optimisers.

#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;

/// `state` tensors of each elementwise shape, and then operands of the shape `rest`.
ShapeList state_and(std::size_t state, const Shape& rest) {
  return each(elementwise_shapes(), [=](const Shape& s) {
    Shapes shapes(state, s);
    shapes.push_back(rest);
    return shapes;
  });
}

void add_quantisation(Cases& cases) {
  const Fill scale = Fill::uniform(0.01, 0.05);
  const Fill zero_point = Fill::integers(0, 20);
  const ShapeList per_channel{{{5, 33}, {33}}, {{2, 16, 3, 5}, {16, 1, 1}}};
  const auto quantize = [&](const char* dtype) -> Case& {
    return cases.add("quantize", {{"dtype", dtype}})
        .pin(1, scale)
        .keep_wide(1)
        .pin(2, i32, zero_point)
        .fills(Fill::normal, Fill::wide, Fill::zeros, Fill::tiny);
  };
  quantize("i8").shapes(state_and(1, {}));
  quantize("u8").label("u8").shapes(per_channel);
  quantize("i8").label("ties").shapes(per_channel).fills(Fill::halves).pin(1, Fill::ones);
  cases.add("dequantize")
      .shapes(state_and(1, {}))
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

void add_optimisers(Cases& cases) {
  const std::vector<Fill> fills{Fill::normal, Fill::small_integers, Fill::tiny, Fill::sparse(0.1)};
  const Fill rate = Fill::uniform(0.01, 0.5);
  const Fill decay = Fill::uniform(0.5, 0.99);
  const ShapeList shapes = state_and(4, {1});
  cases.add("apply_ftrl")
      .shapes(shapes)
      .fills(fills)
      .pin(1, Fill::positive)
      .pin(4, rate)
      .pin(5, rate)
      .pin(6, rate)
      .pin(7, Fill::uniform(-1, -0.25));
  const auto rms_prop = [&](const Attributes& attributes) -> Case& {
    return cases.add("apply_rms_prop", attributes)
        .fills(fills)
        .pin(1, Fill::positive)
        .pin(4, rate)
        .pin(5, decay)
        .pin(6, decay);
  };
  rms_prop({}).shapes(shapes);
  rms_prop({{"f16_copy", 1}}).label("mixed").dtypes({f32}).shapes({shapes[0], shapes[1]});
  cases.add("apply_adam")
      .shapes(shapes)
      .fills(fills)
      .pin(2, Fill::positive)
      .pin(4, rate)
      .pin(5, decay)
      .pin(6, decay);
}

}  // namespace

void add_training_cases(Cases& cases) {
  add_quantisation(cases);
  add_optimisers(cases);
  cases.add("kl_div_normal_diag")
      .shapes(row_shapes())
      .pin(1, Fill::positive)
      .fills(Fill::normal, Fill::zeros, Fill::tiny, Fill::wide);
  cases.add("kl_div_normal_diag").label("near_unit").shapes(block_shapes()).pin(1, Fill::near_one);
}

}  // namespace opdiff
