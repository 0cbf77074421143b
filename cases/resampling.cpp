#include "cases/common.hpp"

namespace opdiff {
namespace {

void add_resize(Cases& cases) {
  const ShapeList pictures = each({{2, 3, 8, 9}, {1, 16, 5, 4}, {2, 1, 12, 16}});
  // Up along the rows, and down along the columns.
  const auto stretched = [](const Value& x) {
    const Shape plane = sizes_of(x.shape(), x.rank() - 2);
    return call("resize", {x}, {{"size", Shape{(plane[0] * 3 / 2) + 1, (plane[1] * 2 / 3) + 1}}});
  };
  cases.add("resize", stretched)
      .shapes(pictures)
      .shapes(each({{0, 3, 4, 4}, {2, 8, 80, 80}}))
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{1, 1, 1, n}}; }))
      .fills(Fill::normal, Fill::ones, Fill::small_integers, Fill::wide, Fill::large_mean,
             Fill::rare_special);
  const Attributes sized{{"size", Shape{6, 8}}};
  const Attributes nearest = sized.with("mode", "nearest");
  const Attributes cubic = sized.with("mode", "cubic");
  const std::vector<std::pair<const char*, Attributes>> settings{
      {"nearest", nearest},
      {"nearest_floor", nearest.with("coordinates", "asymmetric").with("rounding", "floor")},
      {"nearest_half_down", nearest.with("rounding", "half_down")},
      {"align_corners", sized.with("coordinates", "align_corners")},
      {"scale", sized.with("scale", 0.7)},
      {"antialias", sized.with("antialias", 1).with("exclude_outside", 1)},
      {"cubic", cubic},
      {"cubic_align_corners", cubic.with("coordinates", "align_corners").with("cubic_a", -0.5)}};
  for (const auto& [label, attributes] : settings)
    cases.add("resize", attributes).label(label).shapes(pictures);
  cases.add("resize", {{"size", Shape{23}}}).label("1d").shapes(each({{2, 3, 9}, {1, 16, 31}}));
  cases.add("resize", {{"size", Shape{3, 8, 5}}}).label("3d").shapes(each({{2, 3, 4, 4, 7}}));
}

void add_grid_sample(Cases& cases) {
  const auto sample = [&](const Attributes& a) -> Case& {
    return cases.add("grid_sample", a).pin(1, Fill::uniform(-1.4, 1.4));
  };
  const ShapeList planes{{{2, 3, 5, 7}, {2, 4, 6, 2}}, {{1, 16, 4, 3}, {1, 1, 9, 2}}};
  sample({})
      .shapes(planes)
      .shapes({{{2, 8, 80, 80}, {2, 9, 11, 2}}})
      .shapes(
          around_vector_widths([](std::int64_t n) { return Shapes{{1, 1, 3, 4}, {1, 1, n, 2}}; }))
      .fills(Fill::normal, Fill::small_integers, Fill::wide, Fill::large_mean);
  sample({{"align_corners", 1}}).label("align_corners").shapes(planes);
  sample({{"mode", "nearest"}, {"padding", "border"}}).label("nearest_border").shapes(planes);
  sample({{"mode", "cubic"}, {"padding", "reflection"}}).label("cubic_reflection").shapes(planes);
  sample({{"padding", "reflection"}, {"align_corners", 1}})
      .label("3d")
      .shapes({{{2, 2, 3, 4, 5}, {2, 2, 3, 4, 3}}});
}

}  // namespace

void add_resampling_cases(Cases& cases) {
  add_resize(cases);
  add_grid_sample(cases);
}

}  // namespace opdiff
