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
               {{2, 8, 80, 80}, {5, 8, 2, 2}},
               {{1, long_axis, 1, 2}, {2, long_axis, 1, 1}}})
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

/// `plain` has an image and weights for the op's main case, `large` too, and the rest is for a
/// labelled one.
void add_other_convolution(Cases& cases, const std::string& op, const ShapeList& plain,
                           const Shapes& large) {
  const std::size_t axes = large[0].size() - 2;
  const bool is_transposed = op.starts_with("conv_");
  const auto with_length = [&](std::int64_t n) {
    Shapes shapes{{1, 2}, {2, 2}};
    for (Shape& shape : shapes) shape.resize(axes + 1, 1);
    shapes[0].push_back(n);
    shapes[1].push_back(3);
    return shapes;
  };
  cases.add(op, {{"padding", Shape(2 * axes, is_transposed ? 0 : 1)}})
      .shapes(plain)
      .shapes({large})
      .shapes(around_vector_widths(with_length))
      .fills(Fill::normal, Fill::positive, Fill::small_integers, Fill::wide);
  // Each axis differs from its neighbours in each setting.
  const auto last = [&](const Shape& three) {
    return sizes_of(three, 3 - static_cast<std::int64_t>(axes));
  };
  Attributes strided{{"stride", last({3, 1, 2})},
                     {"padding", concatenated(last({1, 0, 1}), last({0, 1, 2}))}};
  if (is_transposed) strided = strided.with("output_padding", last({2, 0, 1}));
  cases.add(op, strided).label("stride").shapes(plain).fills(Fill::normal, Fill::small_integers);
  cases
      .add(op, {{"stride", last({1, 2, 2})},
                {"dilation", last({2, 1, 3})},
                {"padding", Shape(2 * axes, 1)},
                {"groups", 2}})
      .label("dilation_groups")
      .shapes({{concatenated({2, 6}, last({4, 5, 9})),
                concatenated(is_transposed ? Shape{6, 2} : Shape{4, 3}, last({2, 3, 2}))}});
}

void add_other_convolutions(Cases& cases) {
  add_other_convolution(cases, "conv1d", {{{2, 3, 19}, {5, 3, 4}}, {{1, 16, 9}, {8, 16, 3}}},
                        {{2, 8, 6301}, {3, 8, 2}});
  add_other_convolution(cases, "conv3d",
                        {{{2, 3, 4, 5, 6}, {4, 3, 2, 3, 2}}, {{1, 16, 3, 4, 4}, {8, 16, 2, 2, 3}}},
                        {{1, 8, 20, 25, 25}, {2, 8, 1, 2, 1}});
  add_other_convolution(cases, "conv_transpose1d",
                        {{{2, 3, 19}, {3, 5, 4}}, {{1, 16, 9}, {16, 8, 3}}},
                        {{2, 8, 6301}, {8, 3, 2}});
  add_other_convolution(cases, "conv_transpose2d",
                        {{{2, 3, 5, 7}, {3, 4, 3, 2}}, {{1, 16, 4, 4}, {16, 8, 3, 3}}},
                        {{2, 8, 80, 80}, {8, 3, 2, 2}});
  add_other_convolution(cases, "conv_transpose3d",
                        {{{2, 3, 3, 4, 5}, {3, 2, 2, 3, 2}}, {{1, 16, 2, 3, 4}, {16, 4, 2, 2, 3}}},
                        {{1, 8, 20, 25, 25}, {8, 2, 1, 2, 1}});
  cases.add("conv_transpose2d", {{"dilation", Shape{3, 2}}, {"output_padding", Shape{2, 1}}})
      .label("long_output")
      .shapes({{{2, 3, 5, 4}, {3, 2, 2, 2}}});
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
  every_width(cases.add("max_pool")).fills(contenders()).more_dtypes({i8, u8});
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

void add_other_pools(Cases& cases) {
  const std::vector<Fill> tied{Fill::normal, Fill::negative, Fill::small_integers};
  const ShapeList signals = each({{2, 3, 19}, {1, 16, 8}});
  const ShapeList volumes = each({{2, 3, 5, 6, 7}, {1, 16, 4, 5, 4}});
  every_width(cases.add("max_pool_with_indices")).fills(contenders());
  for (const std::string op : {"max_pool", "avg_pool", "max_pool_with_indices"}) {
    cases.add(op, {{"kernel", Shape{3}}, {"padding", Shape{1, 1}}})
        .label("1d")
        .shapes(signals)
        .fills(tied);
    cases
        .add(op, {{"kernel", Shape{2, 3, 2}},
                  {"stride", Shape{1, 2, 3}},
                  {"padding", Shape{1, 1, 0, 1, 1, 0}}})
        .label("3d")
        .shapes(volumes)
        .fills(tied);
    cases
        .add(op,
             {{"kernel", Shape{2, 3}}, {"dilation", Shape{3, 2}}, {"padding", Shape{1, 1, 1, 1}}})
        .label("dilation")
        .shapes(images)
        .fills(tied);
  }
  for (const std::string op :
       {"adaptive_max_pool", "adaptive_avg_pool", "adaptive_max_pool_with_indices"}) {
    every_width(cases.add(op, {{"size", Shape{3, 4}}})).fills(tied);
    cases.add(op, {{"size", Shape{5}}}).label("1d").shapes(signals);
    cases.add(op, {{"size", Shape{1, 4, 3}}}).label("3d").shapes(volumes);
  }
}

}  // namespace

void add_window_cases(Cases& cases) {
  add_convolution(cases);
  add_other_convolutions(cases);
  add_pooling(cases);
  add_other_pools(cases);
}

}  // namespace opdiff
