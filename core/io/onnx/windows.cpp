// Convolution and pooling.

#include "io/onnx/call.hpp"
#include "ops/window.hpp"

namespace opdiff::onnx_import {
namespace {

constexpr std::int64_t largest_setting = 1 << 20;

/// An attribute with `groups` numbers for each axis of the window.
Shape per_axis(Call& c, const std::string& name, std::int64_t fallback, std::int64_t groups = 1) {
  require(c[0].rank() >= 3 && c[0].rank() <= 5,
          "it is supported over one to three axes, not for {}", to_string(c[0].type()));
  const std::size_t count = (c[0].rank() - 2) * groups;
  Shape given = c.list(name, Shape(count, fallback));
  require(given.size() == count && std::ranges::min(given) >= fallback &&
              std::ranges::max(given) <= largest_setting,
          "'{}' needs {} numbers, each from {} to {}", name, count, fallback, largest_setting);
  return given;
}

struct Geometry {
  /// `weights` is empty for a pool.
  Geometry(Call& c, const Value& weights)
      : stride(per_axis(c, "strides", 1)),
        dilation(per_axis(c, "dilations", 1)),
        padding(per_axis(c, "pads", 0, 2)),
        image(sizes_of(c[0].shape(), 2)),
        mode(c.text("auto_pad", "NOTSET")) {
    require(weights ? weights.rank() == c[0].rank() : c.has("kernel_shape"),
            "it needs weights of the input's rank, or for a pool the attribute 'kernel_shape'");
    kernel = weights ? sizes_of(weights.shape(), 2) : per_axis(c, "kernel_shape", 1);
    require(!c.has("kernel_shape") || kernel == per_axis(c, "kernel_shape", 1),
            "'kernel_shape' is not that of the weights");
    require(mode == "NOTSET" || std::ranges::max(padding) == 0,
            "it has both 'auto_pad' and 'pads'");
  }

  std::size_t axes() const { return image.size(); }
  bool is_same() const { return mode.starts_with("SAME"); }
  std::int64_t span(std::size_t i) const { return ((kernel[i] - 1) * dilation[i]) + 1; }

  void share_padding(std::size_t i, std::int64_t total) {
    padding[i] = mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
    padding[i + axes()] = total - padding[i];
  }

  Attributes attributes() const {
    return {{"stride", stride}, {"dilation", dilation}, {"padding", padding}};
  }

  /// For an op that slides over `image`.
  Attributes sliding() {
    for (std::size_t i = 0; i < axes() && is_same(); ++i) {
      const std::int64_t last = (image[i] - 1) / stride[i] * stride[i];
      share_padding(i, std::max<std::int64_t>(last + span(i) - image[i], 0));
    }
    return attributes();
  }

  Shape stride;
  Shape dilation;
  Shape padding;
  Shape image;
  Shape kernel;
  std::string mode;
};

Values transposed_convolution(Call& c) {
  Geometry g(c, c[1]);
  Shape extra = per_axis(c, "output_padding", 0);
  const Shape asked = per_axis(c, "output_shape", 1);
  for (std::size_t i = 0; i < g.axes() && (c.has("output_shape") || g.is_same()); ++i) {
    const std::int64_t whole = ((g.image[i] - 1) * g.stride[i]) + g.span(i) + extra[i];
    const std::int64_t size = c.has("output_shape") ? asked[i] : g.image[i] * g.stride[i];
    // ONNX's formula then gives a negative padding, and runtimes differ in both size and place.
    require(!g.is_same() || size <= whole,
            "{} is ambiguous with a kernel smaller than its stride, or an 'output_shape' that no "
            "window reaches, and is not supported; give 'pads' and 'output_padding' instead",
            g.mode);
    g.share_padding(i, std::max<std::int64_t>(whole - size, 0));
    extra[i] += std::max<std::int64_t>(size - whole, 0);
  }
  const Attributes a =
      g.attributes().with("output_padding", extra).with("groups", c.integer("group", 1));
  return {with_bias(c, call(fmt::format("conv_transpose{}d", g.axes()), {c[0], c[1]}, a))};
}

Attributes pooling(Call& c) {
  Geometry g(c, {});
  // With `auto_pad`, ONNX's formulas give one size in both modes. For VALID, its code does not.
  for (std::size_t i = 0; i < g.axes() && c.flag("ceil_mode") && g.mode == "VALID"; ++i) {
    require((g.image[i] - g.span(i)) % g.stride[i] == 0,
            "'ceil_mode' with VALID padding is ambiguous here, and is not supported");
  }
  return g.sliding()
      .with("kernel", g.kernel)
      .with("ceil_mode", c.flag("ceil_mode") && g.mode == "NOTSET" ? 1 : 0);
}

/// ONNX's indices count through all channels, and within one perhaps by columns.
Values max_pool(Call& c) {
  const bool by_columns = c.flag("storage_order");
  if (c.output_count() < 2) return call_all("max_pool", {c[0]}, pooling(c));
  const Values pooled = call_all("max_pool_with_indices", {c[0]}, pooling(c));
  const Shape image = sizes_of(c[0].shape(), 2);
  const std::int64_t volume = element_count(image);
  Value places = pooled[1];
  if (by_columns) {
    Shape order = axis_range(0, std::ssize(image));
    std::ranges::reverse(order);
    const Value table = transpose(reshape(iota(volume), {image.rbegin(), image.rend()}), order);
    places = gather(reshape(cast(table, DType::i64), {volume}), places, 0);
  }
  const Shape channels = reduced_shape(c[0].shape(), axis_range(2, c[0].rank()));
  const Value channel = reshape(cast(iota(element_count(channels)), DType::i64), channels);
  return {pooled[0], (channel * static_cast<double>(volume)) + places};
}

Values lp_pool(Call& c) {
  const auto p = static_cast<double>(c.integer("p", 2));
  const Window window = pool_window(pooling(c).with("mode", "explicit"), sizes_of(c[0].shape(), 2));
  const Value powers = unfold(pow(abs(wide(c[0])), p), window, 0);
  Shape within;
  for (std::int64_t axis = 3; axis < powers.rank(); axis += 2) within.push_back(axis);
  return {cast(pow(sum(powers, within), 1 / p), c[0].dtype())};
}

}  // namespace

Value convolved(Call& c, const Value& x, const Value& weights) {
  Geometry g(c, weights);
  return call(fmt::format("conv{}d", g.axes()), {x, weights},
              g.sliding().with("groups", c.integer("group", 1)));
}

Value with_bias(Call& c, const Value& image) {
  if (!c.has(2)) return image;
  require_shape(c[2], {image.shape()[1]}, "the bias");
  return image + along(c[2], 1, image.rank());
}

Rules window_rules() {
  const std::string pool = window_attributes + " ceil_mode";
  return {
      {"AveragePool",
       {[](Call& c) {
          return call_all("avg_pool", {c[0]},
                          pooling(c).with("count_padding", c.integer("count_include_pad", 0)));
        },
        pool + " count_include_pad"}},
      {"Conv",
       {[](Call& c) { return Values{with_bias(c, convolved(c, c[0], c[1]))}; },
        convolution_attributes}},
      {"ConvTranspose",
       {transposed_convolution, convolution_attributes + " output_padding output_shape"}},
      {"LpPool", {lp_pool, pool + " p"}},
      {"MaxPool", {max_pool, pool + " storage_order"}},
  };
}

}  // namespace opdiff::onnx_import
