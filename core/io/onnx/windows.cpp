// Convolution and pooling. A signal of one axis is an image of one row.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

constexpr std::int64_t largest_setting = 1 << 20;

Value as_image(const Value& x) {
  require(x.rank() == 3 || x.rank() == 4, "it is supported over one or two axes, not for {}",
          to_string(x.type()));
  Shape shape = x.shape();
  if (x.rank() == 3) shape.insert(shape.begin() + 2, 1);
  return reshape(x, shape);
}

Value with_rank_of(const Value& x, const Value& image) {
  return x.rank() == 4 ? image : reshape(image, reduced_shape(image.shape(), {2}, false));
}

/// An attribute with `groups` numbers for each axis of the window, as it is for an image.
Shape per_axis(Call& c, const std::string& name, std::int64_t fallback, std::int64_t groups = 1) {
  const std::size_t count = (c[0].rank() - 2) * groups;
  Shape given = c.list(name, Shape(count, fallback));
  require(given.size() == count && std::ranges::min(given) >= fallback &&
              std::ranges::max(given) <= largest_setting,
          "'{}' needs {} numbers, each from {} to {}", name, count, fallback, largest_setting);
  if (c[0].rank() == 4) return given;
  Shape result;
  for (const std::int64_t number : given) result.insert(result.end(), {fallback, number});
  return result;
}

struct Geometry {
  /// `weights` is empty for a pool.
  Geometry(Call& c, const Value& weights)
      : image(sizes_of(as_image(c[0]).shape(), 2)),
        kernel(weights ? sizes_of(weights.shape(), 2) : Shape{}),
        stride(per_axis(c, "strides", 1)),
        dilation(per_axis(c, "dilations", 1)),
        padding(per_axis(c, "pads", 0, 2)),
        mode(c.text("auto_pad", "NOTSET")) {
    require(weights || c.has("kernel_shape"), "it lacks the attribute 'kernel_shape'");
    if (!weights) kernel = per_axis(c, "kernel_shape", 1);
    require(!c.has("kernel_shape") || kernel == per_axis(c, "kernel_shape", 1),
            "'kernel_shape' is not that of the weights");
    require(mode == "NOTSET" || padding == Shape(4), "it has both 'auto_pad' and 'pads'");
  }

  bool is_same() const { return mode.starts_with("SAME"); }
  std::int64_t span(std::size_t i) const { return ((kernel[i] - 1) * dilation[i]) + 1; }

  void share_padding(std::size_t i, std::int64_t total) {
    padding[i] = mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
    padding[i + 2] = total - padding[i];
  }

  /// For an op that slides over `image`.
  Attributes sliding() {
    for (std::size_t i = 0; i < 2 && is_same(); ++i) {
      const std::int64_t last = (image[i] - 1) / stride[i] * stride[i];
      share_padding(i, std::max<std::int64_t>(last + span(i) - image[i], 0));
    }
    return {{"stride", stride}, {"padding", padding}};
  }

  Shape image;
  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape padding;
  std::string mode;
};

Values with_bias(Call& c, const Value& image) {
  if (!c.has(2)) return {with_rank_of(c[0], image)};
  require_shape(c[2], {image.shape()[1]}, "the bias");
  return {with_rank_of(c[0], image + along(c[2], 1, 4))};
}

Values convolution(Call& c) {
  const Value weights = as_image(c[1]);
  Geometry g(c, weights);
  const Attributes a =
      g.sliding().with("dilation", g.dilation).with("groups", c.integer("group", 1));
  return with_bias(c, call("conv2d", {as_image(c[0]), weights}, a));
}

/// It is the gradient of a convolution. Where its output is longer than any window reaches, that
/// convolution would have more windows, so the output is made whole, and then cut or padded.
Values transposed_convolution(Call& c) {
  const Value weights = as_image(c[1]);
  Geometry g(c, weights);
  const Shape extra = per_axis(c, "output_padding", 0);
  const Shape asked = per_axis(c, "output_shape", 1);
  Shape whole(2);
  Shape size(2);
  bool direct = true;
  for (std::size_t i = 0; i < 2; ++i) {
    whole[i] = ((g.image[i] - 1) * g.stride[i]) + g.span(i);
    size[i] = whole[i] + extra[i] - g.padding[i] - g.padding[i + 2];
    if (c.has("output_shape") || g.is_same()) {
      size[i] = c.has("output_shape") ? asked[i] : g.image[i] * g.stride[i];
      // ONNX's formula then gives a negative padding, and runtimes differ in both size and place.
      require(!g.is_same() || size[i] <= whole[i] + extra[i],
              "{} is ambiguous with a kernel smaller than its stride, or an 'output_shape' that no "
              "window reaches, and is not supported; give 'pads' and 'output_padding' instead",
              g.mode);
      g.share_padding(i, std::max<std::int64_t>(whole[i] + extra[i] - size[i], 0));
    }
    direct = direct && g.padding[i] + size[i] + g.padding[i + 2] - whole[i] < g.stride[i];
  }
  const Values operands{as_image(c[0]), weights};
  const Attributes a{
      {"stride", g.stride}, {"dilation", g.dilation}, {"groups", c.integer("group", 1)}};
  if (direct) {
    return with_bias(
        c, call("conv2d_grad_data", operands, a.with("image", size).with("padding", g.padding)));
  }
  Value y = call("conv2d_grad_data", operands, a.with("image", whole));
  Shape after(4);
  for (std::size_t i = 0; i < 2; ++i)
    after[i + 2] = std::max<std::int64_t>(g.padding[i] + size[i] - whole[i], 0);
  y = call("pad", {y}, {{"before", Shape(4)}, {"after", after}});
  return with_bias(c, sliced(sliced(y, 2, g.padding[0], size[0]), 3, g.padding[1], size[1]));
}

Values pool(Call& c, const char* op, Attributes::Map extra) {
  Geometry g(c, {});
  Attributes a = g.sliding().with("kernel", g.kernel);
  // With `auto_pad`, ONNX's formulas give one size in both modes. For VALID, its code does not.
  for (std::size_t i = 0; i < 2 && c.flag("ceil_mode") && g.mode == "VALID"; ++i) {
    require((g.image[i] - g.kernel[i]) % g.stride[i] == 0,
            "'ceil_mode' with VALID padding is ambiguous here, and is not supported");
  }
  a = a.with("ceil_mode", c.flag("ceil_mode") && g.mode == "NOTSET" ? 1 : 0);
  for (auto& [name, value] : extra) a = a.with(name, std::move(value));
  return {with_rank_of(c[0], call(op, {as_image(c[0])}, a))};
}

Values max_pool(Call& c) {
  c.flag("storage_order");  // it is only about the second output, which is refused
  return pool(c, "max_pool", {});
}

Values average_pool(Call& c) {
  return pool(c, "avg_pool", {{"count_padding", c.integer("count_include_pad", 0)}});
}

}  // namespace

Rules window_rules() {
  const std::string window =
      "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID kernel_shape pads strides";
  return {
      {"AveragePool", {average_pool, window + " ceil_mode count_include_pad dilations=1"}},
      {"Conv", {convolution, window + " dilations group"}},
      {"ConvTranspose",
       {transposed_convolution, window + " dilations group output_padding output_shape"}},
      {"MaxPool", {max_pool, window + " ceil_mode dilations=1 storage_order"}},
  };
}

}  // namespace opdiff::onnx_import
