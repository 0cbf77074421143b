#include <cmath>

#include <utility>
#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

/// One axis of Resize.
struct Resized {
  std::int64_t axis = 0;
  double input = 0;
  double output = 0;
  double scale = 0;
  double start = 0;  ///< of the region, from 0 to 1
  double end = 1;
};

bool has_elements(Call& c, std::size_t input) {
  return c.has(input) && element_count(c.type(input).shape) > 0;
}

std::vector<double> one_for_each(Call& c, std::size_t input, std::size_t count) {
  std::vector<double> numbers = c.known(input).values();
  require(numbers.size() == count, "input {} needs {} numbers", input, count);
  return numbers;
}

/// With a policy, all axes get the least or the largest of their scales.
void keep_aspect_ratio(const std::string& policy, std::vector<Resized>& axes) {
  if (policy == "stretch" || axes.empty()) return;
  const auto [least, most] = std::ranges::minmax(axes, {}, &Resized::scale);
  for (Resized& r : axes) {
    r.scale = policy == "not_larger" ? least.scale : most.scale;
    r.output = std::floor((r.scale * r.input) + 0.5);
  }
}

std::vector<Resized> resized_axes(Call& c, bool crops) {
  const Shape axes = from_front(c.list("axes", axis_range(0, c[0].rank())), c[0].rank());
  const bool is_sized = has_elements(c, 3);
  require(has_elements(c, 2) != is_sized, "it takes scales or sizes, and not both");
  const std::vector<double> given = one_for_each(c, is_sized ? 3 : 2, axes.size());
  const bool has_region = has_elements(c, 1) && crops;
  const std::vector<double> region =
      has_region ? one_for_each(c, 1, 2 * axes.size()) : std::vector<double>{};
  std::vector<Resized> all;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Resized& r = all.emplace_back(Resized{axes[i], count_over(c[0], {axes[i]})});
    r.output = is_sized ? given[i] : std::floor(static_cast<float>(r.input * given[i]));
    r.scale = is_sized ? r.output / r.input : given[i];
    if (has_region) std::tie(r.start, r.end) = std::pair(region[i], region[i + axes.size()]);
  }
  const std::string policy = c.text("keep_aspect_ratio_policy", "stretch");
  if (is_sized) keep_aspect_ratio(policy, all);
  std::erase_if(all, [](const Resized& r) { return r.scale == 1 && r.start == 0 && r.end == 1; });
  for (const Resized& r : all)
    require(r.output >= 1 && r.output <= max_elements, "a size is out of range");
  std::ranges::sort(all, {}, &Resized::axis);
  return all;
}

/// Each of ONNX's modes puts the results at even steps.
Attributes placed(const Resized& r, const std::string& mode, const Attributes& a) {
  const bool is_whole = r.scale == r.output / r.input;
  const auto at = [&](const char* coordinates, double scale, double shift = 0) {
    return a.with("coordinates", coordinates).with("scale", scale).with("shift", shift);
  };
  const double scale = is_whole ? 0 : r.scale;
  if (mode == "align_corners") return at("align_corners", scale);
  if (mode == "asymmetric" || (mode == "pytorch_half_pixel" && r.output == 1))
    return at("asymmetric", scale);
  if (mode == "tf_half_pixel_for_nn") return at("half_pixel", scale, 0.5);
  if (mode == "half_pixel_symmetric" && !is_whole)
    return at("half_pixel", scale, (r.input - (r.output / r.scale)) / 2);
  if (mode != "tf_crop_and_resize") return at("half_pixel", scale);
  if (r.output == 1 || r.input == 1)
    return at("asymmetric", 1, (r.start + r.end) * (r.input - 1) / 2);
  require(r.start < r.end, "a region that is empty or flipped is not supported");
  return at("asymmetric", (r.output - 1) / ((r.end - r.start) * (r.input - 1)),
            r.start * (r.input - 1));
}

/// With `outside` in the results that a crop puts outside the input.
Value extrapolated(const Value& y, const Resized& r, double outside) {
  std::vector<double> is_inside;
  for (std::int64_t place = 0; place < y.shape()[r.axis]; ++place) {
    const auto i = static_cast<double>(place);
    const double share = r.start + ((r.end - r.start) * (r.output > 1 ? i / (r.output - 1) : 0.5));
    is_inside.push_back(share >= 0 && share <= 1 ? 1 : 0);
  }
  return select(
      along(constant(Tensor(DType::boolean, {y.shape()[r.axis]}, is_inside)), r.axis, y.rank()), y,
      outside);
}

Values resize(Call& c) {
  const std::map<std::string, const char*> roundings{{"round_prefer_floor", "half_down"},
                                                     {"round_prefer_ceil", "half_up"},
                                                     {"floor", "floor"},
                                                     {"ceil", "ceil"}};
  const Attributes filter{{"mode", c.text("mode", "nearest")},
                          {"rounding", roundings.at(c.text("nearest_mode", "round_prefer_floor"))},
                          {"cubic_a", c.real("cubic_coeff_a", -0.75F)},
                          {"antialias", c.integer("antialias", 0)},
                          {"exclude_outside", c.integer("exclude_outside", 0)}};
  const std::string mode = c.text("coordinate_transformation_mode", "half_pixel");
  const bool crops = mode == "tf_crop_and_resize";
  const double outside = c.real("extrapolation_value", 0);
  const std::vector<Resized> axes = resized_axes(c, crops);
  const auto are_alike = [&](const Resized& a, const Resized& b) {
    return placed(a, mode, filter).entries() == placed(b, mode, filter).entries();
  };
  const bool is_one_node = std::ranges::adjacent_find(axes, std::not_fn(are_alike)) == axes.end();
  Value y = is_one_node ? c[0] : wide(c[0]);
  Shape along_axes;
  Shape sizes;
  for (const Resized& r : axes) {
    along_axes.push_back(r.axis);
    sizes.push_back(static_cast<std::int64_t>(r.output));
    if (is_one_node && &r != &axes.back()) continue;
    y = call("resize", {y},
             placed(r, mode, filter)
                 .with("axes", std::exchange(along_axes, {}))
                 .with("size", std::exchange(sizes, {})));
  }
  for (const Resized& r : crops ? axes : std::vector<Resized>{}) y = extrapolated(y, r, outside);
  return {cast(y, c[0].dtype())};
}

Values grid_sample(Call& c) {
  const std::string mode = c.text("mode", "linear");
  return call_all("grid_sample", {c[0], c[1]},
                  {{"mode", mode.starts_with("bi") ? mode.substr(2) : mode},
                   {"padding", c.text("padding_mode", "zeros")},
                   {"align_corners", c.integer("align_corners", 0)}});
}

Values affine_grid(Call& c) {
  const Shape size = c.integers(1);
  require(size.size() == 4 || size.size() == 5, "the size is [N, C] and two or three more axes");
  const Shape image = sizes_of(size, 2);
  const auto axes = std::ssize(image);
  require_shape(c[0], {size[0], axes, axes + 1}, "theta");
  const bool aligned = c.flag("align_corners");
  std::vector<double> points;
  for (std::int64_t i = 0; i < index_count(element_count(image)); ++i) {
    for (std::int64_t axis = axes, rest = i; axis-- > 0; rest /= image[axis]) {
      const std::int64_t steps = aligned ? image[axis] - 1 : image[axis];
      const std::int64_t place = (2 * (rest % image[axis])) + 1 - image[axis];
      points.push_back(steps == 0 ? -1 : static_cast<double>(place) / static_cast<double>(steps));
    }
    points.push_back(1);
  }
  const Value theta = wide(c[0]);
  const Value grid = matmul(
      constant(Tensor(theta.dtype(), {element_count(image), axes + 1}, points)), swap_last(theta));
  return {reshape(cast(grid, c[0].dtype()), concatenated(concatenated({size[0]}, image), {axes}))};
}

}  // namespace

Rules resampling_rules() {
  return {
      {"AffineGrid", {affine_grid, "align_corners"}},
      {"GridSample",
       {grid_sample,
        "align_corners mode=nearest|linear|cubic|bilinear|bicubic "
        "padding_mode=zeros|border|reflection"}},
      {"Resize",
       {resize,
        "antialias axes cubic_coeff_a exclude_outside extrapolation_value "
        "mode=nearest|linear|cubic "
        "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
        "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
        "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
        "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"}},
  };
}

}  // namespace opdiff::onnx_import
