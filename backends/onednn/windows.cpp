// The convolution, pooling and resampling primitives, forward and backward.

#include "backends/onednn/chain.hpp"
#include "ops/window.hpp"

namespace opdiff::onednn {
namespace {

using enum dnnl::algorithm;

/// A window in oneDNN's terms, in which a dilation counts the gaps.
struct Geometry {
  explicit Geometry(const Window& window) {
    for (const Slide& s : window) {
      kernel.push_back(s.kernel);
      stride.push_back(s.stride);
      gaps.push_back(s.dilation - 1);
      before.push_back(s.before);
      after.push_back(s.after + s.overhang);
      overhangs = overhangs || s.overhang > 0;
    }
  }

  Shape kernel, stride, gaps, before, after;
  bool overhangs = false;
};

/// With an axis of groups in front, if there are several.
TensorRef grouped_weights(const TensorRef& w, const Attributes& a) {
  const std::int64_t groups = a.integer("groups");
  if (groups == 1) return w;
  return with_shape(w, concatenated({groups, w.shape()[0] / groups}, sizes_of(w.shape(), 1)));
}

/// oneDNN's weights have the output's channels first, and its padding takes in the output's.
void deconvolution(Chain& c, const Tensors& t, const Attributes& a) {
  Geometry g(transposed_window(a, sizes_of(t[0].shape(), 2), sizes_of(t[1].shape(), 2)));
  for (std::size_t i = 0; i < g.after.size(); ++i) g.after[i] -= a.integers("output_padding")[i];
  TensorRef w = grouped_weights(t[1], a);
  Shape order = axis_range(0, w.rank());
  const std::int64_t first = w.rank() - t[1].rank();
  std::swap(order[first], order[first + 1]);
  w.layout = w.layout.transposed(order);
  c.add(dnnl::deconvolution_forward::primitive_desc(c.engine, training, deconvolution_direct,
                                                    describe(t[0]), describe(w), describe(t[2]),
                                                    g.stride, g.gaps, g.before, g.after),
        {{DNNL_ARG_SRC, t[0]}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DST, t[2]}});
}

enum class Pass : std::uint8_t { forward, data, weights };

/// `at` is where x, the weights and y, or their gradients, are among the node's tensors.
Builder convolution(Pass pass, std::array<std::size_t, 3> at) {
  return [=](Chain& c, const Tensors& t, const Attributes& a) {
    const TensorRef& x = t[at[0]];
    const TensorRef& y = t[at[2]];
    const TensorRef w = grouped_weights(t[at[1]], a);
    const Geometry g(window_of(a, sizes_of(x.shape(), 2), sizes_of(t[at[1]].shape(), 2)));
    const dnnl::convolution_forward::primitive_desc forward(
        c.engine, training, convolution_direct, describe(x), describe(w), describe(y), g.stride,
        g.gaps, g.before, g.after, c.attributes);
    if (pass == Pass::forward)
      return c.add(forward, {{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DST, y}});
    if (pass == Pass::data) {
      return c.add(dnnl::convolution_backward_data::primitive_desc(
                       c.engine, convolution_direct, describe(x), describe(w), describe(y),
                       g.stride, g.gaps, g.before, g.after, forward),
                   {{DNNL_ARG_DIFF_SRC, x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DIFF_DST, y}});
    }
    c.add(dnnl::convolution_backward_weights::primitive_desc(
              c.engine, convolution_direct, describe(x), describe(w), describe(y), g.stride, g.gaps,
              g.before, g.after, forward),
          {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_WEIGHTS, w}, {DNNL_ARG_DIFF_DST, y}});
  };
}

dnnl::algorithm pooling_algorithm(const Attributes& a, const Geometry& g) {
  if (!a.entries().contains("count_padding")) return pooling_max;
  if (a.integer("count_padding") == 0) return pooling_avg_exclude_padding;
  if (g.overhangs) throw Refusal("oneDNN would count the overhang of ceil mode as padding");
  return pooling_avg_include_padding;
}

bool is_blocked(const TensorRef& x, const Attributes& a) {
  const auto axes = static_cast<std::int64_t>(pool_axes(a));
  if (x.rank() > axes + 2 && axes != 2) throw Refusal("oneDNN has no axes after those that slide");
  return x.rank() > axes + 2;
}

void pool(Chain& c, const Tensors& t, const Attributes& a) {
  const Binding x = image(DNNL_ARG_SRC, t[0], is_blocked(t[0], a));
  const Binding y = image(DNNL_ARG_DST, t[1], is_blocked(t[0], a));
  const Geometry g(pool_window(a, spatial_sizes(t[0].shape(), pool_axes(a))));
  c.add(dnnl::pooling_forward::primitive_desc(c.engine, dnnl::prop_kind::forward_inference,
                                              pooling_algorithm(a, g), x.desc, y.desc, g.stride,
                                              g.kernel, g.gaps, g.before, g.after),
        {x, y});
}

void pool_grad(Chain& c, const Tensors& t, const Attributes& a) {
  const bool blocked = is_blocked(t[0], a);
  const Binding x = image(DNNL_ARG_SRC, t.size() == 3 ? t[0] : t.back(), blocked);
  const Binding dy = image(DNNL_ARG_DIFF_DST, t[t.size() - 2], blocked);
  const Binding dx = image(DNNL_ARG_DIFF_SRC, t.back(), blocked);
  const Geometry g(pool_window(a, spatial_sizes(t.back().shape(), pool_axes(a))));
  const dnnl::algorithm algorithm = pooling_algorithm(a, g);
  const dnnl::memory::desc any_y(dy.desc.get_dims(), dy.desc.get_data_type(),
                                 dnnl::memory::format_tag::any);
  const dnnl::pooling_forward::primitive_desc forward(
      c.engine, training, algorithm, x.desc, any_y, g.stride, g.kernel, g.gaps, g.before, g.after);
  std::vector<Binding> bindings{dy, dx};
  if (algorithm == pooling_max) {
    // The backward primitive reads where each maximum was, as the forward one noted it.
    bindings.emplace_back(DNNL_ARG_WORKSPACE, dnnl::memory(forward.workspace_desc(), c.engine));
    c.add(forward,
          {x, {DNNL_ARG_DST, dnnl::memory(forward.dst_desc(), c.engine)}, bindings.back()});
  }
  c.add(dnnl::pooling_backward::primitive_desc(c.engine, algorithm, dx.desc, dy.desc, g.stride,
                                               g.kernel, g.gaps, g.before, g.after, forward),
        bindings);
}

/// From `t[0]` to `t[1]`, or for a gradient from the result's to the operand's.
void resample(Chain& c, const Tensors& t, const Attributes& a) {
  const bool is_nearest = a.text("mode") == "nearest";
  if (a.text("mode") == "cubic" || a.text("coordinates") != "half_pixel" ||
      (is_nearest && a.text("rounding") != "half_up") || a.real("scale") != 0 ||
      a.real("shift") != 0 || a.integer("antialias") != 0 || t[0].rank() < 3 ||
      sizes_of(t[0].shape(), 0, 2) != sizes_of(t[1].shape(), 0, 2)) {
    throw Refusal(
        "oneDNN resamples the axes after the channels, nearest or linear, at half pixels");
  }
  refuse_i32(t[0]);
  const dnnl::algorithm algorithm = is_nearest ? resampling_nearest : resampling_linear;
  const bool is_forward = a.entries().contains("size");
  const dnnl::memory::desc x = describe(t[is_forward ? 0 : 1]);
  const dnnl::memory::desc y = describe(t[is_forward ? 1 : 0]);
  const dnnl::resampling_forward::primitive_desc forward(c.engine, training, algorithm, x, y);
  if (is_forward) return c.add(forward, {{DNNL_ARG_SRC, t[0]}, {DNNL_ARG_DST, t[1]}});
  c.add(dnnl::resampling_backward::primitive_desc(c.engine, algorithm, x, y, forward),
        {{DNNL_ARG_DIFF_DST, t[0]}, {DNNL_ARG_DIFF_SRC, t[1]}});
}

}  // namespace

Builders window_builders() {
  Builders builders{{"max_pool", pool},           {"avg_pool", pool},
                    {"max_pool_grad", pool_grad}, {"avg_pool_grad", pool_grad},
                    {"resize", resample},         {"resize_grad", resample}};
  for (const std::string axes : {"1d", "2d", "3d"}) {
    builders["conv" + axes] = convolution(Pass::forward, {0, 1, 2});
    builders["conv" + axes + "_grad_data"] = convolution(Pass::data, {2, 1, 0});
    builders["conv" + axes + "_grad_weights"] = convolution(Pass::weights, {0, 2, 1});
    builders["conv_transpose" + axes] = deconvolution;
  }
  return builders;
}

}  // namespace opdiff::onednn
