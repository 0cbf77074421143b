#include "backends/cuda/host/cudnn_plan.hpp"

#include <climits>

#include "ops/window.hpp"
#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff::cuda {
namespace {

using Tensors = std::vector<TensorRef>;
using Family = CudnnPlan::Family;

void need(bool condition, const char* what) {
  if (!condition) throw Refusal(std::string("cuDNN needs ") + what);
}

/// Axes of size 1 fill it up at the back.
Described described(const TensorRef& x) {
  need(x.rank() <= 5, "at most five axes");
  need(x.layout.extent() - x.layout.offset <= INT_MAX, "tensors of under 2^31 elements");
  Described result{x};
  for (std::int64_t axis = 0; axis < std::max<std::int64_t>(x.rank(), 4); ++axis) {
    const std::int64_t stride = axis < x.rank() ? x.layout.strides[axis] : 1;
    need(stride > 0 && stride <= INT_MAX, "positive strides");
    result.sizes.push_back(axis < x.rank() ? static_cast<int>(x.shape()[axis]) : 1);
    result.strides.push_back(static_cast<int>(stride));
  }
  return result;
}

void need_alike(const TensorRef& a, const TensorRef& b) {
  need(a.layout.strides == b.layout.strides, "a value and its gradient to have the same strides");
}

void activation(CudnnPlan& plan, Tensors& t) {
  std::vector<Layout> layouts;
  for (const TensorRef& x : t) layouts.push_back(x.layout);
  merge_axes(layouts);
  for (std::size_t i = 0; i < t.size(); ++i) t[i].layout = layouts[i];
  if (!plan.op.ends_with("_grad")) return;
  need_alike(t[0], t[1]);
  need_alike(t[0], t[2]);
}

/// cuDNN's softmax runs over axis 1 of [before, axis, after, 1].
void softmax(CudnnPlan& plan, Tensors& t) {
  const std::int64_t axis = plan.attributes.integer("axis");
  const Shape shape = t[0].shape();
  const Shape folded{element_count(sizes_of(shape, 0, axis)), shape[axis],
                     element_count(sizes_of(shape, axis + 1))};
  for (TensorRef& x : t) {
    const std::optional<Layout> layout = reshaped(x.layout, folded);
    need(layout.has_value(),
         "one stride for the axes before the softmax's, and one for those after");
    x.layout = layout.value_or(x.layout);
  }
  if (t.size() == 3) need_alike(t[0], t[1]);
}

void set_window(CudnnPlan& plan, Window window) {
  if (window.size() == 1) window.emplace_back();
  for (const Slide& s : window) {
    need(s.before == s.after && s.overhang == 0,
         "the same padding on both sides, and no ceil mode");
    plan.kernel.push_back(static_cast<int>(s.kernel));
    plan.padding.push_back(static_cast<int>(s.before));
    plan.stride.push_back(static_cast<int>(s.stride));
    plan.dilation.push_back(static_cast<int>(s.dilation));
  }
}

/// A transposed convolution is the gradient of a plain one.
void convolution(CudnnPlan& plan, Tensors& t) {
  const bool is_transposed = plan.op.starts_with("conv_transpose");
  plan.roles = {0, 1, 2};
  if (is_transposed || plan.op.ends_with("_grad_data")) plan.roles = {2, 1, 0};
  if (plan.op.ends_with("_grad_weights")) plan.roles = {0, 2, 1};
  const TensorRef& weights = t[plan.roles[1]];
  plan.tensor_cores = std::ranges::all_of(t, [](const TensorRef& x) {
    return (x.dtype == DType::f16 || x.dtype == DType::bf16) && x.offset_in_bytes() % 16 == 0;
  });
  plan.weights_channels_last = !weights.layout.is_dense();
  need(weights.layout.is_dense() || weights.with_last({1}).layout.is_dense(),
       "weights packed as KCRS or KRSC");
  const Shape image = sizes_of(t[plan.roles[0]].shape(), 2);
  const Attributes a = is_transposed ? plan.attributes.with("mode", "explicit") : plan.attributes;
  const Window window = window_of(a, image, sizes_of(weights.shape(), 2));
  need(each_slide(window, &Slide::output) == sizes_of(t[plan.roles[2]].shape(), 2),
       "less output padding than a stride");
  set_window(plan, window);
}

void pooling(CudnnPlan& plan, Tensors& t) {
  const TensorRef& image = plan.op.ends_with("_grad") ? t.back() : t[0];
  need(image.shape().size() == 2 + pool_axes(plan.attributes), "no axes after those that slide");
  need(std::ranges::max(plan.attributes.integers("dilation")) == 1, "pools with no dilation");
  set_window(plan, pool_window(plan.attributes, sizes_of(image.shape(), 2)));
  if (plan.op == "max_pool_grad") need_alike(t[0], t[2]);
}

void sampler(CudnnPlan& plan, Tensors& t) {
  const Attributes& a = plan.attributes;
  need(t[0].rank() == 4 && a.text("mode") == "linear" && a.text("padding") == "zeros" &&
           a.integer("align_corners") != 0,
       "a linear sampler of two axes, with zeros around it and aligned corners");
  need(t[1].layout.is_dense() && t[0].shape()[1] <= 1024,
       "a dense grid, and at most 1,024 channels");
}

void batch_norm(CudnnPlan& plan, Tensors& t) {
  need(plan.attributes.integers("channel_axes") == Shape{1}, "the channels on axis 1");
  need(t[0].count() > t[0].shape()[1] || plan.op == "batch_norm_inference",
       "more than one value in each channel");
  const DType statistics = compute_type(t[0].dtype);
  for (TensorRef& x : t) {
    if (x.rank() != 1) continue;
    need(x.layout.is_dense() && x.dtype == statistics,
         "dense parameters, in f32 or for f64 data in f64");
    x.layout = {{1, x.count()}, {x.count(), 1}, x.layout.offset};
  }
}

struct Entry {
  Family family;
  void (*prepare)(CudnnPlan&, Tensors&);
  std::vector<std::string> ops;
};

const std::vector<Entry> entries{
    {Family::activation,
     activation,
     {"relu", "sigmoid", "tanh", "elu", "silu", "relu_grad", "sigmoid_grad", "tanh_grad",
      "silu_grad"}},
    {Family::softmax, softmax, {"softmax", "log_softmax", "softmax_grad", "log_softmax_grad"}},
    {Family::convolution,
     convolution,
     {"conv1d", "conv1d_grad_data", "conv1d_grad_weights", "conv2d", "conv2d_grad_data",
      "conv2d_grad_weights", "conv3d", "conv3d_grad_data", "conv3d_grad_weights",
      "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}},
    {Family::sampler, sampler, {"grid_sample"}},
    {Family::pooling, pooling, {"max_pool", "avg_pool", "max_pool_grad", "avg_pool_grad"}},
    {Family::batch_norm, batch_norm, {"batch_norm", "batch_norm_inference", "batch_norm_grad"}}};

}  // namespace

std::variant<CudnnPlan, Declined> plan_cudnn(const Program& program) {
  const Node& node = program.graph.nodes().at(0);
  const auto entry = std::ranges::find_if(
      entries, [&](const Entry& e) { return std::ranges::count(e.ops, node.name()) > 0; });
  Tensors tensors = tensors_of_node(program);
  if (program.graph.nodes().size() > 1 || entry == entries.end() || tensors.empty()) {
    return Declined{"cuDNN has no call for this graph"};
  }
  try {
    CudnnPlan plan{entry->family, node.name(), node.attributes};
    for (const TensorRef& x : tensors) {
      need(is_arithmetic_float(x.dtype), "f64, f32, f16 or bf16");
      need(x.count() > 0, "tensors that are not empty");
      need(x.dtype == tensors[0].dtype || (entry->family == Family::batch_norm && x.rank() == 1),
           "one dtype");
    }
    entry->prepare(plan, tensors);
    for (const TensorRef& x : tensors) plan.tensors.push_back(described(x));
    return plan;
  } catch (const Refusal& refusal) {
    return Declined{refusal.what()};
  }
}

}  // namespace opdiff::cuda
