// Convolution and pooling.

#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;
using Settings = std::vector<std::pair<const char*, Attributes>>;

void add_convolution(Cases& cases) {
  cases.add("conv2d", {{"padding", Shape{1, 1, 1, 1}}})
      .shapes({{{2, 3, 7, 9}, {5, 3, 3, 3}},
               {{1, 16, 5, 5}, {8, 16, 3, 3}},
               {{2, 17, 4, 5}, {19, 17, 1, 1}},
               {{3, 1, 6, 7}, {2, 1, 2, 3}},
               {{0, 3, 4, 4}, {2, 3, 3, 3}},
               {{2, 8, 80, 80}, {5, 8, 2, 2}}})
      .shapes(
          around_vector_widths([](std::int64_t n) { return Shapes{{1, 2, 1, n}, {2, 2, 3, 3}}; }))
      .fills(Fill::normal, Fill::zeros, Fill::ones, Fill::positive, Fill::small_integers,
             Fill::tiny, Fill::wide, Fill::large_mean, Fill::sparse(0.1));
  const Settings settings{
      {"stride", {{"stride", Shape{2, 3}}}},
      {"asymmetric", {{"padding", Shape{0, 2, 1, 0}}}},
      {"dilation", {{"dilation", Shape{2, 1}}, {"padding", Shape{2, 0, 1, 1}}}},
      {"stride_dilation",
       {{"stride", Shape{2, 2}}, {"dilation", Shape{2, 3}}, {"padding", Shape{1, 1, 1, 1}}}},
      {"same", {{"mode", "same"}, {"stride", Shape{2, 2}}}}};
  for (const auto& [label, attributes] : settings) {
    cases.add("conv2d", attributes)
        .label(label)
        .shapes({{{2, 3, 8, 9}, {5, 3, 3, 2}}, {{1, 16, 7, 8}, {8, 16, 3, 3}}})
        .fills(Fill::normal, Fill::small_integers);
  }
  cases.add("conv2d", {{"groups", 2}, {"stride", Shape{1, 2}}, {"padding", Shape{1, 0, 0, 1}}})
      .label("groups")
      .shapes({{{2, 6, 5, 9}, {4, 3, 3, 2}}, {{1, 32, 4, 5}, {16, 16, 2, 2}}})
      .fills(Fill::normal, Fill::small_integers);
  cases.add("conv2d", {{"groups", 16}, {"padding", Shape{1, 1, 1, 1}}})
      .label("depthwise")
      .shapes({{{2, 16, 5, 9}, {16, 1, 3, 3}}, {{1, 16, 6, 5}, {32, 1, 3, 3}}})
      .fills(Fill::normal, Fill::small_integers);
  past_grid_limit(cases.add("conv2d"), {{{65537, 1, 1, 2}, {1, 1, 1, 2}}});
}

const ShapeList images = each({{2, 3, 8, 9}, {1, 19, 7, 6}, {2, 16, 5, 8}});
const ShapeList blocked = each({{2, 2, 5, 6, 16}});

Case& every_width(Case& c) {
  return c.shapes(images)
      .shapes(each({{0, 3, 4, 4}, {2, 8, 80, 80}}))
      .shapes(around_vector_widths(
          [](std::int64_t n) { return Shapes{{1, 2, 2, std::max<std::int64_t>(n, 2)}}; }));
}

void add_pooling(Cases& cases) {
  const std::vector<Fill> contenders{Fill::normal,      Fill::negative, Fill::small_integers,
                                     Fill::zeros,       Fill::wide,     Fill::masked,
                                     Fill::rare_special};
  every_width(cases.add("max_pool")).fills(contenders).more_dtypes({i8, u8});
  every_width(cases.add("avg_pool")).fills(summands());
  const Shape three{3, 3};
  const Settings settings{
      {"overlap", {{"kernel", three}, {"stride", Shape{1, 2}}, {"padding", Shape{1, 1, 1, 1}}}},
      {"asymmetric", {{"kernel", Shape{2, 3}}, {"padding", Shape{0, 2, 1, 0}}}},
      {"same", {{"kernel", three}, {"mode", "same"}}},
      {"valid", {{"kernel", Shape{3, 2}}, {"stride", three}, {"mode", "valid"}}},
      {"ceil", {{"kernel", three}, {"ceil_mode", 1}}},
      {"ceil_padded", {{"kernel", three}, {"padding", Shape{1, 1, 1, 1}}, {"ceil_mode", 1}}}};
  for (const auto& [label, attributes] : settings) {
    cases.add("max_pool", attributes)
        .label(label)
        .shapes(images)
        .fills(Fill::normal, Fill::negative, Fill::small_integers);
    cases.add("avg_pool", attributes).label(label).shapes(images);
  }
  cases.add("avg_pool", settings[0].second.with("count_padding", 1))
      .label("count_padding")
      .shapes(images);
  cases.add("avg_pool", settings[5].second.with("count_padding", 1))
      .label("count_padding_ceil")
      .shapes(images);
  for (const char* op : {"max_pool", "avg_pool"}) {
    cases.add(op, settings[0].second).label("nc1hwc0").shapes(blocked);
    past_grid_limit(cases.add(op, {{"kernel", Shape{1, 2}}}), each({{65537, 1, 1, 2}}));
  }

  const auto quantised = [&](const Attributes& attributes) -> Case& {
    return cases.add("quantized_max_pool", attributes)
        .pin(1, Fill::uniform(2, 40))
        .pin(2, Fill::integers(-9, 9));
  };
  every_width(cases.add("quantized_max_pool")).fills(Fill::normal, Fill::negative);
  quantised({}).label("single").shapes(
      each(images, [](const Shape& s) { return Shapes{s, {1}, {1}}; }));
  quantised({{"dtype", "u8"}}).label("per_channel").shapes(each(images, [](const Shape& s) {
    return Shapes{s, {s[1]}, {s[1]}};
  }));
  quantised({{"root_scale", 1}})
      .pin(1, Fill::uniform(1, 8))
      .label("root_scale")
      .shapes({{blocked[0][0], {2, 16}, {2, 16}}});
}

}  // namespace

void add_window_cases(Cases& cases) {
  add_convolution(cases);
  add_pooling(cases);
}

}  // namespace opdiff
