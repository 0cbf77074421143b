// The softmax, normalisation, convolution and pooling primitives, forward and backward.

#include "backends/onednn/chain.hpp"
#include "ops/window.hpp"

namespace opdiff::onednn {
namespace {

using enum dnnl::algorithm;
using Flags = dnnl::normalization_flags;
using Desc = dnnl::memory::desc;
constexpr auto inference = dnnl::prop_kind::forward_inference;
constexpr auto backward = dnnl::prop_kind::backward;
const Flags affine = Flags::use_scale | Flags::use_shift;

float epsilon(const Attributes& a) { return static_cast<float>(a.real("epsilon")); }

Builder softmax(dnnl::algorithm algorithm) {
  return [algorithm](Chain& c, const Tensors& t, const Attributes& a) {
    const int axis = static_cast<int>(a.integer("axis"));
    const bool forward = t.size() == 2;
    const dnnl::softmax_forward::primitive_desc first(c.engine, training, algorithm, describe(t[0]),
                                                      describe(t[forward ? 1 : 0]), axis);
    if (forward) return c.add(first, {{DNNL_ARG_SRC, t[0]}, {DNNL_ARG_DST, t[1]}});
    c.add(dnnl::softmax_backward::primitive_desc(c.engine, algorithm, describe(t[2]),
                                                 describe(t[1]), describe(t[0]), axis, first),
          {{DNNL_ARG_DST, t[0]}, {DNNL_ARG_DIFF_DST, t[1]}, {DNNL_ARG_DIFF_SRC, t[2]}});
  };
}

/// Parameters and statistics have no descriptor in the API: they are dense f32.
Binding plain(int role, const TensorRef& x) {
  if (x.dtype != DType::f32 || !x.layout.is_dense())
    throw Refusal("oneDNN takes only dense f32 parameters and statistics");
  Layout layout = Layout::dense({x.count()});
  layout.offset = x.layout.offset;
  return {role, x.as(layout)};
}

void require_last_axis(const TensorRef& x, const Attributes& a) {
  for (const char* name : {"axis", "parameter_axis"}) {
    if (a.entries().contains(name) && a.integer(name) != x.rank() - 1)
      throw Refusal("oneDNN normalises the last axis only");
  }
}

Desc statistics(const TensorRef& mean, const TensorRef& variance) {
  if (mean.layout.strides != variance.layout.strides)
    throw Refusal("oneDNN has one layout for the mean and the variance");
  return describe(mean);
}

void layer_norm(Chain& c, const Tensors& t, const Attributes& a) {
  require_last_axis(t[0], a);
  c.add(dnnl::layer_normalization_forward::primitive_desc(c.engine, training, describe(t[0]),
                                                          describe(t[3]), statistics(t[4], t[5]),
                                                          epsilon(a), affine),
        {{DNNL_ARG_SRC, t[0]},
         plain(DNNL_ARG_SCALE, t[1]),
         plain(DNNL_ARG_SHIFT, t[2]),
         {DNNL_ARG_DST, t[3]},
         {DNNL_ARG_MEAN, t[4]},
         {DNNL_ARG_VARIANCE, t[5]}});
}

void layer_norm_grad(Chain& c, const Tensors& t, const Attributes& a) {
  require_last_axis(t[0], a);
  const Desc x = describe(t[0]);
  const Desc stats = statistics(t[2], t[3]);
  const dnnl::layer_normalization_forward::primitive_desc hint(c.engine, training, x, x, stats,
                                                               epsilon(a), affine);
  c.add(dnnl::layer_normalization_backward::primitive_desc(
            c.engine, backward, describe(t[5]), describe(t[4]), x, stats, epsilon(a), affine, hint),
        {{DNNL_ARG_SRC, t[0]},
         plain(DNNL_ARG_SCALE, t[1]),
         {DNNL_ARG_MEAN, t[2]},
         {DNNL_ARG_VARIANCE, t[3]},
         {DNNL_ARG_DIFF_DST, t[4]},
         {DNNL_ARG_DIFF_SRC, t[5]},
         plain(DNNL_ARG_DIFF_SCALE, t[6]),
         plain(DNNL_ARG_DIFF_SHIFT, t[7])});
}

void rms_norm(Chain& c, const Tensors& t, const Attributes& a) {
  require_last_axis(t[0], a);
  c.add(dnnl::layer_normalization_forward::primitive_desc(c.engine, inference, describe(t[0]),
                                                          describe(t[2]), epsilon(a),
                                                          Flags::use_scale | Flags::rms_norm),
        {{DNNL_ARG_SRC, t[0]}, plain(DNNL_ARG_SCALE, t[1]), {DNNL_ARG_DST, t[2]}});
}

/// An image. Of rank 5 and `blocked`, it is NC1HWC0, which oneDNN calls nChw16c.
Binding image(int role, const TensorRef& x, bool blocked) {
  if (!blocked) return {role, x};
  const Shape& s = x.shape();
  if (x.rank() != 5 || s[4] != 16 || !x.layout.is_dense())
    throw Refusal("oneDNN's blocked images are dense, with 16 channels a block");
  return {role, x,
          Desc({s[0], s[1] * s[4], s[2], s[3]}, describe(x).get_data_type(),
               dnnl::memory::format_tag::nChw16c)};
}

bool has_blocks(const Attributes& a) {
  const Shape& axes = a.integers("channel_axes");
  if (axes != Shape{1} && axes != Shape{1, 4}) throw Refusal("oneDNN's channels are axis 1");
  return axes.size() == 2;
}

/// In training the statistics are results. In inference they are operands.
Builder batch_norm(bool trains) {
  return [trains](Chain& c, const Tensors& t, const Attributes& a) {
    const Binding x = image(DNNL_ARG_SRC, t[0], has_blocks(a));
    const Binding y = image(DNNL_ARG_DST, t[trains ? 3 : 5], has_blocks(a));
    c.add(dnnl::batch_normalization_forward::primitive_desc(
              c.engine, trains ? training : inference, x.desc, y.desc, epsilon(a),
              trains ? affine : affine | Flags::use_global_stats),
          {x, y, plain(DNNL_ARG_SCALE, t[1]), plain(DNNL_ARG_SHIFT, t[2]),
           plain(DNNL_ARG_MEAN, t[trains ? 4 : 3]), plain(DNNL_ARG_VARIANCE, t[trains ? 5 : 4])});
  };
}

void batch_norm_grad(Chain& c, const Tensors& t, const Attributes& a) {
  const Binding x = image(DNNL_ARG_SRC, t[0], has_blocks(a));
  const Binding dy = image(DNNL_ARG_DIFF_DST, t[4], has_blocks(a));
  const Binding dx = image(DNNL_ARG_DIFF_SRC, t[5], has_blocks(a));
  const dnnl::batch_normalization_forward::primitive_desc hint(c.engine, training, x.desc, x.desc,
                                                               epsilon(a), affine);
  c.add(dnnl::batch_normalization_backward::primitive_desc(c.engine, backward, dx.desc, dy.desc,
                                                           x.desc, epsilon(a), affine, hint),
        {x, dy, dx, plain(DNNL_ARG_SCALE, t[1]), plain(DNNL_ARG_MEAN, t[2]),
         plain(DNNL_ARG_VARIANCE, t[3]), plain(DNNL_ARG_DIFF_SCALE, t[6]),
         plain(DNNL_ARG_DIFF_SHIFT, t[7])});
}

/// A window in oneDNN's terms, in which a dilation counts the gaps.
struct Geometry {
  Geometry(const Attributes& a, const Shape& image, const Shape& size) {
    for (const Slide& s : window_of(a, plane_of(image), size)) {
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

enum class Pass : std::uint8_t { forward, data, weights };

/// `at` is where x, the weights and y, or their gradients, are among the node's tensors.
Builder convolution(Pass pass, std::array<std::size_t, 3> at) {
  return [=](Chain& c, const Tensors& t, const Attributes& a) {
    const TensorRef& x = t[at[0]];
    const TensorRef& y = t[at[2]];
    TensorRef w = t[at[1]];
    const Geometry g(a, x.shape(), plane_of(w.shape()));
    if (const std::int64_t groups = a.integer("groups"); groups > 1) {
      w = with_shape(w, {groups, w.shape()[0] / groups, w.shape()[1], w.shape()[2], w.shape()[3]});
    }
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

void pool(Chain& c, const Tensors& t, const Attributes& a) {
  const Binding x = image(DNNL_ARG_SRC, t[0], t[0].rank() > 4);
  const Binding y = image(DNNL_ARG_DST, t[1], t[0].rank() > 4);
  const Geometry g(a, t[0].shape(), a.integers("kernel"));
  c.add(
      dnnl::pooling_forward::primitive_desc(c.engine, inference, pooling_algorithm(a, g), x.desc,
                                            y.desc, g.stride, g.kernel, g.gaps, g.before, g.after),
      {x, y});
}

void pool_grad(Chain& c, const Tensors& t, const Attributes& a) {
  const bool blocked = t[0].rank() > 4;
  const Binding x = image(DNNL_ARG_SRC, t.size() == 3 ? t[0] : t.back(), blocked);
  const Binding dy = image(DNNL_ARG_DIFF_DST, t[t.size() - 2], blocked);
  const Binding dx = image(DNNL_ARG_DIFF_SRC, t.back(), blocked);
  const Geometry g(a, t.back().shape(), a.integers("kernel"));
  const dnnl::algorithm algorithm = pooling_algorithm(a, g);
  const Desc any_y(dy.desc.get_dims(), dy.desc.get_data_type(), dnnl::memory::format_tag::any);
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

}  // namespace

Builders network_builders() {
  return {{"softmax", softmax(softmax_accurate)},
          {"softmax_grad", softmax(softmax_accurate)},
          {"log_softmax", softmax(softmax_log)},
          {"log_softmax_grad", softmax(softmax_log)},
          {"layer_norm", layer_norm},
          {"layer_norm_grad", layer_norm_grad},
          {"rms_norm", rms_norm},
          {"batch_norm", batch_norm(true)},
          {"batch_norm_inference", batch_norm(false)},
          {"batch_norm_grad", batch_norm_grad},
          {"conv2d", convolution(Pass::forward, {0, 1, 2})},
          {"conv2d_grad_data", convolution(Pass::data, {2, 1, 0})},
          {"conv2d_grad_weights", convolution(Pass::weights, {0, 2, 1})},
          {"max_pool", pool},
          {"avg_pool", pool},
          {"max_pool_grad", pool_grad},
          {"avg_pool_grad", pool_grad}};
}

}  // namespace opdiff::onednn
