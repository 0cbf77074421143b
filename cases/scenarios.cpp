// Graphs of several nodes: whole scenarios, and the chains that libraries fuse.

#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;
using V = const Value&;

void add_small_graphs(Cases& cases) {
  const auto chain = [](V x, V y, V z) {
    const Shape& s = x.shape();
    return (reshape(x, {s[0], s[1], 1}) + y) + z;
  };
  cases.add("broadcast_chain", chain)
      .shapes({{{32, 32}, {32, 32, 16384}}})
      .dtypes({f32})
      .as_written();
  cases.add("broadcast_chain", chain).label("small").shapes({{{4, 5}, {4, 5, 33}}});
  cases
      .add("broadcast_chain",
           [chain](V y) {
             const auto fixed = [&](const Shape& shape) {
               return constant(Fill::normal.generate(y.dtype(), shape, 1));
             };
             return chain(fixed(sizes_of(y.shape(), 0, 2)), y, fixed(y.shape())) + 0.25;
           })
      .label("constants")
      .shapes(each({{4, 5, 33}}));

  cases.add("log_of_softmax", [](V x) { return log(softmax(x, -1)); })
      .shapes(each({{16, 10}}))
      .runs(2);
  cases.add("reciprocal_chain", [](V x, V y) { return sum(reciprocal(x) + y, {0}); })
      .shapes(each({{4, 3, 5, 7}, {16, 2, 1, 33}}))
      .pin(0, Fill::clipped(1 / 7.9, 7.9));
  cases.add("two_reductions", [](V x) { return Values{sum(x, {1}), sum(x, {3})}; })
      .shapes(each({{2, 17, 3, 33}, {4, 5, 1, 7}}))
      .fills(Fill::normal, Fill::small_integers);
  cases.add("elementwise_4d", [](V x, V y) { return x + y; })
      .shapes(each({{2, 3, 4, 5}, {1, 16, 7, 7}, {3, 1, 33, 1}, {8, 8, 8, 8}, {1, 1, 1, 1}}));

  // The last fused step of batch normalisation's gradient, in NC1HWC0.
  const Shape x{2, 2, 3, 5, 16};
  const Shape c{1, 2, 1, 1, 16};
  cases
      .add("batch_norm_grad_step",
           [](V dy, V x, V rs, V dbeta_dx, V mean, V dgamma_dx) {
             return cast((rs * cast(dy, f32)) + dbeta_dx + ((cast(x, f32) - mean) * dgamma_dx),
                         dy.dtype());
           })
      .shapes({{x, x, c}})
      .dtypes({f32, f16})
      .keep_wide(2)
      .keep_wide(3)
      .keep_wide(4)
      .keep_wide(5);
}

/// The first two shapes are the head's. The third takes every broadcast mask of the result.
ShapeList with_every_mask(const Shape& a, const Shape& b, const Shape& result) {
  ShapeList list;
  for (const Shapes& pair : every_broadcast(result)) {
    if (pair[0] == result) list.push_back({a, b, pair[1]});
  }
  return list;
}

void add_chains(Cases& cases) {
  const std::vector<Fill> fills{Fill::normal, Fill::small_integers, Fill::wide};
  const Shape image{2, 16, 3, 5};
  cases.add("add_relu_mul", [](V x, V y, V z) { return relu(x + y) * z; })
      .shapes({{image}, {image, {16, 1, 1}, {}}, {{1027}}, {{2, 3, 1, 9}}})
      .sampled_shapes(with_every_mask(image, image, image))
      .fills(fills);
  cases.add("matmul_add_gelu", [](V a, V b, V c) { return gelu(matmul(a, b) + c); })
      .shapes({{{17, 33}, {33, 19}, {19}}, {{2, 1, 5, 9}, {2, 1, 9, 17}, {2, 1, 5, 17}}})
      .sampled_shapes(with_every_mask({2, 3, 5, 9}, {2, 3, 9, 17}, {2, 3, 5, 17}))
      .fills(fills);
  cases.add("conv2d_add_relu", [](V x, V w, V c) { return relu(call("conv2d", {x, w}) + c); })
      .shapes(
          {{{2, 3, 5, 7}, {16, 3, 3, 3}, {16, 1, 1}}, {{1, 16, 4, 4}, {5, 16, 1, 1}, {1, 5, 4, 4}}})
      .sampled_shapes(with_every_mask({2, 3, 5, 7}, {16, 3, 3, 3}, image))
      .fills(fills);
}

Value transformer_block(V x, V qkv, V up, V down, V gamma, V beta) {
  const Shape& s = x.shape();
  const Value mixed = matmul(layer_norm(x, gamma, beta)[0], qkv);
  const auto head = [&](std::int64_t part) {
    const Value cut = call("slice", {mixed}, {{"start", Shape{0, 0, part * s[2]}}, {"size", s}});
    return transpose(reshape(cut, {s[0], s[1], 2, s[2] / 2}), {0, 2, 1, 3});
  };
  const Value attended = call("attention", {head(0), head(1), head(2)}, {{"causal", 1}});
  const Value h = x + reshape(transpose(attended, {0, 2, 1, 3}), s);
  return h + matmul(gelu(matmul(layer_norm(h, gamma, beta)[0], up)), down);
}

Value residual_block(V x, V first, V second, V gamma, V beta) {
  const auto layer = [&](V in, V weights) {
    return call("batch_norm", {call("conv2d", {in, weights}, {{"mode", "same"}}), gamma, beta});
  };
  return relu(x + layer(relu(layer(x, first)), second));
}

void add_blocks(Cases& cases) {
  const std::vector<Fill> small{Fill::gaussian(0, 0.3)};
  cases.add("transformer_block", transformer_block)
      .label("causal")
      .fills(small)
      .dtypes({f32, bf16})
      .shapes({{{2, 5, 8}, {8, 24}, {8, 17}, {17, 8}, {8}}});
  cases.add("residual_block", residual_block)
      .label("training")
      .fills(small)
      .dtypes({f32, bf16})
      .shapes({{{2, 4, 5, 6}, {4, 4, 3, 3}, {4, 4, 3, 3}, {4}}});
}

}  // namespace

void add_scenarios(Cases& cases) {
  add_small_graphs(cases);
  add_chains(cases);
  add_blocks(cases);
}

}  // namespace opdiff
