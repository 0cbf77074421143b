// Convolution of [N, C, ...] with weights [O, C / groups, ...], as matrix products, and its
// transpose.

#include "graph/idioms.hpp"
#include "ops/window.hpp"

namespace opdiff {
namespace {

/// The size of `axis` of `x` in one group.
std::int64_t per_group(const Value& x, std::int64_t axis, const Attributes& a) {
  const std::int64_t groups = a.integer("groups");
  require(groups > 0 && x.shape()[axis] % groups == 0, "'groups' must divide the channels");
  return x.shape()[axis] / groups;
}

Shape beyond_channels(const Value& x) { return sizes_of(x.shape(), 2); }

// All these ops are products of three matrices, one of each for each group: weights [O, K],
// patches [K, P] and results [O, P]. For two axes, K = C KH KW and P = N OH OW.

Value weight_matrix(const Value& w, const Attributes& a) {
  return reshape(w,
                 {a.integer("groups"), per_group(w, 0, a), element_count(sizes_of(w.shape(), 1))});
}

/// From [N, C, OH, KH, OW, KW] to [C, KH, KW, N, OH, OW].
Shape patch_order(const Window& w) {
  Shape order;
  for (const std::int64_t first : {1, 0}) {
    for (std::int64_t i = 0; i <= std::ssize(w); ++i) order.push_back(first + (2 * i));
  }
  return order;
}

Value channels_first(const Value& x) {
  return transpose(x, concatenated({1, 0}, axis_range(2, x.rank())));
}

Shape windows_of(const Value& x, const Window& w) {
  return concatenated({x.shape()[0]}, each_slide(w, &Slide::output));
}

Value patch_matrix(const Value& x, const Window& w, const Attributes& a) {
  const std::int64_t k = per_group(x, 1, a) * element_count(each_slide(w, &Slide::kernel));
  return reshape(transpose(unfold(x, w, 0), patch_order(w)),
                 {a.integer("groups"), k, element_count(windows_of(x, w))});
}

Value result_matrix(const Value& dy, const Window& w, const Attributes& a) {
  require_shape(dy, concatenated(sizes_of(dy.shape(), 0, 2), each_slide(w, &Slide::output)), "dy");
  return reshape(channels_first(dy),
                 {a.integer("groups"), per_group(dy, 1, a), element_count(windows_of(dy, w))});
}

Value convolved(const Values& in, const Attributes& a) {
  const Window w = window_of(a, beyond_channels(in[0]), beyond_channels(in[1]));
  require(per_group(in[0], 1, a) == in[1].shape()[1], "the weights are for other channels");
  const Value y = matmul(weight_matrix(in[1], a), patch_matrix(in[0], w, a));
  return channels_first(reshape(y, concatenated({in[1].shape()[0]}, windows_of(in[0], w))));
}

/// Spreads each element of `in[0]` over its window, by the weights `in[1]`.
Value spread_back(const Values& in, const Window& w, const Attributes& a) {
  require(in[0].shape()[1] == in[1].shape()[0], "the weights are for other channels");
  const Value patches = matmul(swap_last(weight_matrix(in[1], a)), result_matrix(in[0], w, a));
  const Shape shape =
      concatenated(concatenated({in[1].shape()[1] * a.integer("groups")}, beyond_channels(in[1])),
                   windows_of(in[0], w));
  return fold(transpose(reshape(patches, shape), inverse_order(patch_order(w))), w);
}

Value data_gradient(const Values& in, const Attributes& a) {
  return spread_back(in, window_of(a, a.integers("image"), beyond_channels(in[1])), a);
}

Value weights_gradient(const Values& in, const Attributes& a) {
  const Window w = window_of(a, beyond_channels(in[0]), a.integers("kernel"));
  const Value dw = matmul(result_matrix(in[1], w, a), swap_last(patch_matrix(in[0], w, a)));
  return reshape(dw,
                 concatenated({in[1].shape()[1], per_group(in[0], 1, a)}, a.integers("kernel")));
}

Value convolved_backward(const Values& in, const Attributes& a) {
  return spread_back(in, transposed_window(a, beyond_channels(in[0]), beyond_channels(in[1])), a);
}

std::string convolution_name(const Value& x) { return fmt::format("conv{}d", x.rank() - 2); }

Values convolution_gradient(const Backward& b) {
  const std::string name = convolution_name(b.x());
  const Value& w = b.inputs[1];
  return {
      call(name + "_grad_data", {b.dy(), w}, b.attributes.with("image", beyond_channels(b.x()))),
      call(name + "_grad_weights", {b.x(), b.dy()},
           b.attributes.with("kernel", beyond_channels(w)))};
}

/// An `output_padding` of a stride or more gives the convolution more windows than x has elements.
Values transposed_gradient(const Backward& b) {
  Attributes a;
  for (const auto& [name, value] : b.attributes.entries()) {
    if (name != "output_padding") a = a.with(name, value);
  }
  const std::string name = convolution_name(b.x());
  const Value& w = b.inputs[1];
  Value dx = call(name, {b.dy(), w}, a);
  Value x = b.x();
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    x = padded_to(x, axis, dx.shape()[axis]);
    dx = take(dx, axis, 0, b.x().shape()[axis]);
  }
  return {dx, call(name + "_grad_weights", {b.dy(), x}, a.with("kernel", beyond_channels(w)))};
}

void add_convolutions(std::int64_t axes, std::vector<Op>& ops) {
  const auto add = [&](const std::string& name, std::vector<std::string> operands,
                       const Attributes& attributes,
                       Value (*define)(const Values&, const Attributes&)) -> Op& {
    return ops.emplace_back(Op{.name = name,
                               .operands = std::move(operands),
                               .attributes = attributes.with("groups", 1),
                               .define = [=](const Values& in, const Attributes& a) {
                                 require(in[0].rank() == axes + 2 && in[1].rank() == axes + 2,
                                         "each operand has {} axes", axes + 2);
                                 return Values{define(in, a)};
                               }});
  };
  const std::string name = fmt::format("conv{}d", axes);
  const Attributes sliding = plain_sliding(axes).with("mode", "explicit");
  add(name, {"x", "weights"}, sliding, convolved).gradient = convolution_gradient;
  add(name + "_grad_data", {"dy", "weights"}, sliding.with("image", Shape{}), data_gradient);
  add(name + "_grad_weights", {"x", "dy"}, sliding.with("kernel", Shape{}), weights_gradient);
  add(fmt::format("conv_transpose{}d", axes), {"x", "weights"},
      plain_sliding(axes).with("output_padding", Shape(axes)), convolved_backward)
      .gradient = transposed_gradient;
}

}  // namespace

std::vector<Op> convolution_ops() {
  std::vector<Op> ops;
  for (const std::int64_t axes : {1, 2, 3}) add_convolutions(axes, ops);
  return ops;
}

}  // namespace opdiff
