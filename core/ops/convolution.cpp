// Convolution of [N, C, H, W] with weights [O, C / groups, KH, KW], as matrix products.

#include "graph/idioms.hpp"
#include "ops/window.hpp"

namespace opdiff {
namespace {

const Attributes sliding{{"stride", Shape{1, 1}},
                         {"padding", Shape{0, 0, 0, 0}},
                         {"dilation", Shape{1, 1}},
                         {"mode", "explicit"},
                         {"groups", 1}};

/// The size of `axis` of `x` in one group.
std::int64_t per_group(const Value& x, std::int64_t axis, const Attributes& a) {
  const std::int64_t groups = a.integer("groups");
  require(x.rank() == 4, "each operand has four axes");
  require(groups > 0 && x.shape()[axis] % groups == 0, "'groups' must divide the channels");
  return x.shape()[axis] / groups;
}

// All three ops are products of these matrices, one for each group:
// weights [O, K], patches [K, P] and results [O, P], with K = C KH KW and P = N OH OW.

Value weight_matrix(const Value& w, const Attributes& a) {
  return reshape(w,
                 {a.integer("groups"), per_group(w, 0, a), element_count(sizes_of(w.shape(), 1))});
}

/// From [N, C, OH, KH, OW, KW] to [C, KH, KW, N, OH, OW].
const Shape patch_order{1, 3, 5, 0, 2, 4};

Value patch_matrix(const Value& x, const Window& w, const Attributes& a) {
  const std::int64_t k = per_group(x, 1, a) * w[0].kernel * w[1].kernel;
  return reshape(transpose(unfold(x, w, 0), patch_order),
                 {a.integer("groups"), k, x.shape()[0] * w[0].output * w[1].output});
}

Value result_matrix(const Value& dy, const Window& w, const Attributes& a) {
  const std::int64_t outputs = per_group(dy, 1, a);
  require_shape(dy, {dy.shape()[0], dy.shape()[1], w[0].output, w[1].output}, "dy");
  return reshape(transpose(dy, {1, 0, 2, 3}),
                 {a.integer("groups"), outputs, dy.shape()[0] * w[0].output * w[1].output});
}

Values conv2d(const Values& in, const Attributes& a) {
  const Window w = window_of(a, plane_of(in[0].shape()), plane_of(in[1].shape()));
  require(per_group(in[0], 1, a) == in[1].shape()[1], "the weights are for other channels");
  const Value y = matmul(weight_matrix(in[1], a), patch_matrix(in[0], w, a));
  const Shape shape{in[1].shape()[0], in[0].shape()[0], w[0].output, w[1].output};
  return {transpose(reshape(y, shape), {1, 0, 2, 3})};
}

Values conv2d_grad_data(const Values& in, const Attributes& a) {
  const Window w = window_of(a, a.integers("image"), plane_of(in[1].shape()));
  const Value patches = matmul(swap_last(weight_matrix(in[1], a)), result_matrix(in[0], w, a));
  const Shape shape{in[1].shape()[1] * a.integer("groups"),
                    w[0].kernel,
                    w[1].kernel,
                    in[0].shape()[0],
                    w[0].output,
                    w[1].output};
  return {fold(transpose(reshape(patches, shape), inverse_order(patch_order)), w)};
}

Values conv2d_grad_weights(const Values& in, const Attributes& a) {
  const Window w = window_of(a, plane_of(in[0].shape()), a.integers("kernel"));
  const Value dw = matmul(result_matrix(in[1], w, a), swap_last(patch_matrix(in[0], w, a)));
  return {reshape(dw, {in[1].shape()[1], per_group(in[0], 1, a), w[0].kernel, w[1].kernel})};
}

Values conv2d_gradient(const Backward& b) {
  const Value& w = b.inputs[1];
  return {
      call("conv2d_grad_data", {b.dy(), w}, b.attributes.with("image", plane_of(b.x().shape()))),
      call("conv2d_grad_weights", {b.x(), b.dy()},
           b.attributes.with("kernel", plane_of(w.shape())))};
}

}  // namespace

std::vector<Op> convolution_ops() {
  return {
      {.name = "conv2d",
       .operands = {"x", "weights"},
       .attributes = sliding,
       .define = conv2d,
       .gradient = conv2d_gradient},
      {.name = "conv2d_grad_data",
       .operands = {"dy", "weights"},
       .attributes = sliding.with("image", Shape{}),
       .define = conv2d_grad_data},
      {.name = "conv2d_grad_weights",
       .operands = {"x", "dy"},
       .attributes = sliding.with("kernel", Shape{}),
       .define = conv2d_grad_weights},
  };
}

}  // namespace opdiff
