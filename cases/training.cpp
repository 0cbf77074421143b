// Losses and optimisers.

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
  add_optimisers(cases);
  cases.add("kl_div_normal_diag")
      .shapes(row_shapes())
      .pin(1, Fill::positive)
      .fills(Fill::normal, Fill::zeros, Fill::tiny, Fill::wide);
  cases.add("kl_div_normal_diag").label("near_unit").shapes(block_shapes()).pin(1, Fill::near_one);
}

}  // namespace opdiff
