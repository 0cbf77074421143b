// Softmax and what is built on it, and the normalisations.

#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;

std::vector<Fill> features() {
  return {Fill::normal, Fill::ones,     Fill::positive,   Fill::small_integers, Fill::tiny,
          Fill::wide,   Fill::near_one, Fill::large_mean, Fill::sparse(0.1),    Fill::rare_special};
}

const Attributes other_epsilon{{"epsilon", 0.03}};

Shape last_of(const Shape& s) { return {s.back()}; }
Shape all_but_last(const Shape& s) { return sizes_of(s, 0, std::ssize(s) - 1); }

void add_softmax(Cases& cases) {
  for (const char* op : {"softmax", "log_softmax"}) {
    cases.add(op).shapes(row_shapes()).shapes(each({{8, 1027}})).fills(logits());
    for (const int axis : {0, 1}) {
      cases.add(op, {{"axis", axis}})
          .label("axis_" + std::to_string(axis))
          .shapes(block_shapes())
          .fills(Fill::normal, Fill::wide, Fill::masked);
    }
  }
  cases.add("cross_entropy")
      .shapes(each(row_shapes(), [](const Shape& s) { return Shapes{s, all_but_last(s)}; }))
      .fills(logits())
      .indices(1, -1);

  const Fill some_ignored{"some_ignored", [](const Fill::Element& e) {
                            return e.bits % 3 == 0 ? -100 : static_cast<double>((e.bits >> 8) % 33);
                          }};
  const ShapeList batches{{{13, 33}, {13}}, {{2, 5, 161}, {2, 5}}};
  cases.add("cross_entropy", {{"dtype", "f32"}})
      .label("ignored_f32")
      .shapes(batches)
      .dtypes({bf16, f16, f32})
      .pin(1, i64, some_ignored);
  cases.add("cross_entropy", {{"ignore_index", 2}})
      .label("ignored_2")
      .shapes(batches)
      .pin(1, i32, Fill::integers(0, 4));
}

void add_layer_norm(Cases& cases) {
  const ShapeList rows = each(row_shapes(), [](const Shape& s) { return Shapes{s, last_of(s)}; });
  parameters(cases.add("layer_norm"), 2).shapes(rows).fills(features());
  for (const auto& [axis, parameter_axis] : {std::pair{1, 1}, {1, -1}, {-1, 1}, {0, 0}}) {
    const auto operands = [first = parameter_axis](const Shape& s) {
      return Shapes{s, first < 0 ? last_of(s) : sizes_of(s, first)};
    };
    parameters(cases.add("layer_norm", {{"axis", axis}, {"parameter_axis", parameter_axis}}), 2)
        .label("axes_" + std::to_string(axis) + "_" + std::to_string(parameter_axis))
        .shapes(each(block_shapes(), operands))
        .fills(Fill::normal, Fill::large_mean);
  }
  parameters(cases.add("rms_norm"), 1).shapes(rows).fills(features());
  cases.add("add_rms_norm")
      .shapes(each(row_shapes(), [](const Shape& s) { return Shapes{s, s, last_of(s)}; }))
      .fills(features())
      .pin(2, Fill::normal);
  cases.add("add_rms_norm", other_epsilon).label("epsilon").shapes({{{8, 33}, {8, 33}, {33}}});
  parameters(cases.add("rms_norm", {{"axis", 1}}), 1)
      .label("axis_1")
      .shapes({{{3, 17, 5}, {17, 5}}});
  parameters(cases.add("layer_norm", other_epsilon), 2).label("epsilon").shapes({{{8, 33}, {33}}});
  parameters(cases.add("rms_norm", other_epsilon), 1).label("epsilon").shapes({{{8, 33}, {33}}});
}

void add_group_norm(Cases& cases) {
  const auto with_channels = [](const Shape& s) { return Shapes{s, {s[1]}}; };
  const ShapeList images =
      each({{2, 6, 5, 7}, {1, 32, 3, 3}, {3, 4, 17}, {2, 8, 1, 3, 5}, {5, 16}});
  parameters(cases.add("group_norm", {{"groups", 2}}), 2)
      .shapes(each(joined(images, each({{0, 4, 3}, {2, 16, 57, 57}, {1, 2, long_axis}})),
                   with_channels))
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{1, 4, n}, {4}}; }))
      .fills(features());
  parameters(cases.add("group_norm", other_epsilon), 2)
      .label("one_group")
      .shapes(each(images, with_channels));
  parameters(cases.add("group_norm", {{"groups", 6}}), 2)
      .label("instance")
      .shapes({{{2, 6, 5, 7}, {6}}});
}

void add_batch_norm(Cases& cases) {
  const ShapeList images = joined(
      each({{4, 16, 3, 5}, {3, 19, 5, 7}, {33, 5}, {1, 3, 9, 7}, {7, 3, 1, 11}, {8, 19, 26, 26}}),
      around_vector_widths([](std::int64_t n) { return Shapes{{2, 3, 1, n}}; }));
  const ShapeList channels = each(images, [](const Shape& s) { return Shapes{s, {s[1]}}; });
  parameters(cases.add("batch_norm"), 2).shapes(channels).fills(features());
  parameters(cases.add("batch_norm_inference"), 4)
      .pin(4, Fill::positive)
      .shapes(channels)
      .fills(features());
  parameters(cases.add("batch_norm_grad"), 3)
      .pin(3, Fill::positive)
      .pin(4, Fill::normal)
      .shapes(each(images, [](const Shape& s) { return Shapes{s, {s[1]}, {s[1]}, {s[1]}, s}; }))
      .fills(Fill::normal, Fill::small_integers, Fill::positive, Fill::tiny, Fill::wide);

  const ShapeList one_image{{{3, 19, 5, 7}, {19}}};
  parameters(cases.add("batch_norm", other_epsilon), 2).label("epsilon").shapes(one_image);
  parameters(cases.add("batch_norm_inference", other_epsilon), 4)
      .pin(4, Fill::positive)
      .label("epsilon")
      .shapes(one_image);
  past_grid_limit(cases.add("batch_norm"), {{{65537, 2}, {2}}, {{2, 65537}, {65537}}});

  const Attributes blocked{{"channel_axes", Shape{1, 4}}};
  const Shape x{2, 2, 3, 5, 16};
  const Shape c{2, 16};
  parameters(cases.add("batch_norm", blocked), 2)
      .label("nc1hwc0")
      .shapes({{x, c}})
      .fills(Fill::normal, Fill::large_mean);
  parameters(cases.add("batch_norm_inference", blocked), 4)
      .pin(4, Fill::positive)
      .label("nc1hwc0")
      .shapes({{x, c}});
}

}  // namespace

void add_normalisation_cases(Cases& cases) {
  add_softmax(cases);
  add_layer_norm(cases);
  add_group_norm(cases);
  add_batch_norm(cases);
}

}  // namespace opdiff
