// The softmax and normalisation primitives, forward and backward.

#include "backends/onednn/chain.hpp"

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

/// oneDNN documents group normalisation from rank 3 on. It accepts rank 2, and then goes wrong.
TensorRef with_places(const TensorRef& x) {
  return x.rank() > 2 ? x : with_shape(x, concatenated(x.shape(), {1}));
}

/// Its statistics are [N, groups], and have no descriptor either.
void group_norm(Chain& c, const Tensors& t, const Attributes& a) {
  const Binding x(DNNL_ARG_SRC, with_places(t[0]));
  const Binding y(DNNL_ARG_DST, with_places(t[3]));
  c.add(dnnl::group_normalization_forward::primitive_desc(c.engine, training, x.desc, y.desc,
                                                          a.integer("groups"), epsilon(a), affine),
        {x, y, plain(DNNL_ARG_SCALE, t[1]), plain(DNNL_ARG_SHIFT, t[2]), plain(DNNL_ARG_MEAN, t[4]),
         plain(DNNL_ARG_VARIANCE, t[5])});
}

void group_norm_grad(Chain& c, const Tensors& t, const Attributes& a) {
  const Binding x(DNNL_ARG_SRC, with_places(t[0]));
  const Binding dy(DNNL_ARG_DIFF_DST, with_places(t[4]));
  const Binding dx(DNNL_ARG_DIFF_SRC, with_places(t[5]));
  const dnnl::group_normalization_forward::primitive_desc hint(
      c.engine, training, x.desc, x.desc, a.integer("groups"), epsilon(a), affine);
  c.add(dnnl::group_normalization_backward::primitive_desc(c.engine, backward, dx.desc, dy.desc,
                                                           x.desc, a.integer("groups"), epsilon(a),
                                                           affine, hint),
        {x, dy, dx, plain(DNNL_ARG_SCALE, t[1]), plain(DNNL_ARG_MEAN, t[2]),
         plain(DNNL_ARG_VARIANCE, t[3]), plain(DNNL_ARG_DIFF_SCALE, t[6]),
         plain(DNNL_ARG_DIFF_SHIFT, t[7])});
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
          {"group_norm", group_norm},
          {"group_norm_grad", group_norm_grad}};
}

}  // namespace opdiff::onednn
