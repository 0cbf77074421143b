// The reduction, reorder, concat and matmul primitives.

#include "backends/onednn/chain.hpp"
#include "graph/idioms.hpp"

namespace opdiff::onednn {
namespace {

Builder reduction(dnnl::algorithm algorithm) {
  return [algorithm](Chain& chain, const Tensors& t, const Attributes& a) {
    refuse_i32(t[0]);
    const TensorRef y = with_shape(t[1], reduced_shape(t[0].shape(), a.integers("axes")));
    chain.add(
        dnnl::reduction::primitive_desc(chain.engine, algorithm, describe(t[0]), describe(y), 0, 0),
        {{DNNL_ARG_SRC, t[0]}, {DNNL_ARG_DST, y}});
  };
}

void cast(Chain& chain, const Tensors& t, const Attributes&) {
  if (!is_float(t[1].dtype) && (is_float(t[0].dtype) || t[1].dtype == DType::boolean)) {
    throw Refusal("oneDNN rounds on the way to an integer, where cast truncates");
  }
  if (t[0].dtype == DType::i32 && t[1].dtype != DType::f32 && is_float(t[1].dtype)) {
    throw Refusal("oneDNN documents that it converts through f32, which rounds twice");
  }
  if (t[1].dtype == DType::e8m0) throw Refusal("oneDNN truncates to e8m0, where cast rounds");
  reorder(chain, t[0], t[1]);
}

void slice(Chain& chain, const Tensors& t, const Attributes& a) {
  Layout part = t[0].layout;
  part.shape = t[1].shape();
  for (std::int64_t axis = 0; axis < t[0].rank(); ++axis) {
    part.offset += a.integers("start")[axis] * part.strides[axis];
    if (!a.integers("step").empty()) part.strides[axis] *= a.integers("step")[axis];
  }
  reorder(chain, t[0].as(part), t[1]);
}

void concat(Chain& chain, const Tensors& t, const Attributes& a) {
  std::vector<dnnl::memory::desc> parts;
  std::vector<Binding> bindings{{DNNL_ARG_DST, t.back()}};
  for (const TensorRef& x : std::span(t).first(t.size() - 1)) {
    bindings.emplace_back(DNNL_ARG_MULTIPLE_SRC + static_cast<int>(parts.size()), x);
    parts.push_back(describe(x));
  }
  chain.add(dnnl::concat::primitive_desc(chain.engine, describe(t.back()),
                                         static_cast<int>(a.integer("axis")), parts),
            bindings);
}

void matmul(Chain& chain, const Tensors& t, const Attributes& a) {
  const TensorRef& c = t.back();
  const auto operand = [&](const TensorRef& x, const char* flag) {
    const bool swapped = a.entries().contains(flag) && a.integer(flag) != 0;
    return with_rank(swapped ? x.with_last({x.rank() - 2}) : x, c.rank());
  };
  std::vector<Binding> bindings{{DNNL_ARG_SRC, operand(t[0], "transpose_a")},
                                {DNNL_ARG_WEIGHTS, operand(t[1], "transpose_b")},
                                {DNNL_ARG_DST, c}};
  if (t.size() == 4) bindings.emplace_back(DNNL_ARG_BIAS, with_rank(t[2], c.rank()));
  const dnnl::memory::desc bias = t.size() == 4 ? bindings[3].desc : dnnl::memory::desc{};
  chain.add(dnnl::matmul::primitive_desc(chain.engine, bindings[0].desc, bindings[1].desc, bias,
                                         describe(c), chain.attributes),
            bindings);
}

}  // namespace

Builders structural_builders() {
  using enum dnnl::algorithm;
  using T = const Tensors&;
  using A = const Attributes&;
  return {
      {"sum", reduction(reduction_sum)},
      {"mean", reduction(reduction_mean)},
      {"prod", reduction(reduction_mul)},
      {"max", reduction(reduction_max)},
      {"min", reduction(reduction_min)},
      {"cast", cast},
      {"reshape", [](Chain& c, T t, A) { reorder(c, with_shape(t[0], t[1].shape()), t[1]); }},
      {"transpose",
       [](Chain& c, T t, A a) {
         reorder(c, t[0].as(t[0].layout.transposed(a.integers("order"))), t[1]);
       }},
      {"broadcast",
       [](Chain& c, T t, A) { reorder(c, t[0].as(t[0].layout.broadcast_to(t[1].shape())), t[1]); }},
      {"slice", slice},
      {"concat", concat},
      {"matmul", matmul},
      {"gemm", matmul},
  };
}

}  // namespace opdiff::onednn
