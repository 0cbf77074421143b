// Reorders and matrix products with scales and zero points.

#include <algorithm>

#include "backends/onednn/chain.hpp"
#include "tensor/number.hpp"

namespace opdiff::onednn {
namespace {

/// Gives the argument `role`, which is `x`, its scales or its zero points. `group` is the op's
/// attribute.
void attach(Chain& chain, int kind, int role, const TensorRef& x, const TensorRef& given,
            const Shape& group) {
  const TensorRef parameter = with_rank(given, x.rank());
  if (!parameter.layout.is_dense() || parameter.rank() > x.rank())
    throw Refusal("oneDNN takes dense scales and zero points");
  int mask = 0;
  Shape groups;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t count = parameter.shape()[axis];
    const std::int64_t size = count > 1 ? x.shape()[axis] / count : 1;
    const std::int64_t place = axis - x.rank() + std::ssize(group);
    const bool is_ragged =
        size * count != x.shape()[axis] || (place >= 0 && group[place] > 0 && group[place] != size);
    if (count > 1 && (is_ragged || (size > 1 && axis < x.rank() - 2)))
      throw Refusal("oneDNN has groups of one size, along the last two axes");
    mask |= count > 1 ? 1 << axis : 0;
    if (axis >= x.rank() - 2) groups.push_back(size);
  }
  if (element_count(groups) == 1) groups.clear();
  const dnnl::memory::data_type type = describe(parameter).get_data_type();
  if (kind == DNNL_ARG_ATTR_SCALES) chain.attributes.set_scales(role, mask, groups, type);
  if (kind == DNNL_ARG_ATTR_ZERO_POINTS) chain.attributes.set_zero_points(role, mask, groups, type);
  chain.post_bindings.emplace_back(kind | role, with_shape(parameter, {parameter.count()}));
}

/// A reorder whose scale and zero point belong to its quantised side, `role`.
Builder quantising(int role) {
  return [role](Chain& chain, const Tensors& t, const Attributes& a) {
    if (t[0].shape() != t[3].shape() || t[2].dtype != DType::i32)
      throw Refusal("oneDNN takes s32 zero points, and does not broadcast the data");
    attach(chain, DNNL_ARG_ATTR_SCALES, role, t[0], t[1], a.integers("group"));
    attach(chain, DNNL_ARG_ATTR_ZERO_POINTS, role, t[0], t[2], a.integers("group"));
    reorder(chain, t[0], t[3]);
  };
}

void scaled_matmul(Chain& chain, const Tensors& t, const Attributes& a) {
  const TensorRef& c = t.back();
  const bool is_transposed = a.integer("transpose_b") != 0;
  const auto like_weights = [&](const TensorRef& x) {
    const TensorRef whole = with_rank(x, c.rank());
    return is_transposed ? whole.with_last({c.rank() - 2}) : whole;
  };
  const TensorRef left = with_rank(t[0], c.rank());
  const TensorRef right = like_weights(t[1]);
  Shape group = a.integers("b_group");
  if (is_transposed) {
    group.insert(group.begin(), 2, 0);
    group = {group.back(), group[group.size() - 2]};
  }
  attach(chain, DNNL_ARG_ATTR_SCALES, DNNL_ARG_SRC, left, t[2], a.integers("a_group"));
  attach(chain, DNNL_ARG_ATTR_SCALES, DNNL_ARG_WEIGHTS, right, like_weights(t[3]), group);
  if (t.size() > 6)
    attach(chain, DNNL_ARG_ATTR_ZERO_POINTS, DNNL_ARG_WEIGHTS, right, like_weights(t[5]), group);
  if (t.size() > 5) {
    const TensorRef scale = with_rank(t[4], c.rank());
    dnnl::post_ops times;
    times.append_binary(dnnl::algorithm::binary_mul, describe(scale));
    chain.attributes.set_post_ops(times);
    chain.post_bindings.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, scale);
  }
  // This asks for integer weights to be converted to the dtype of the other operand.
  if (is_float(left.dtype) && !is_float(right.dtype)) {
    using enum dnnl::fpmath_mode;
    chain.attributes.set_fpmath_mode(left.dtype == DType::bf16  ? bf16
                                     : left.dtype == DType::f16 ? f16
                                                                : strict,
                                     true);
  }
  chain.add(dnnl::matmul::primitive_desc(chain.engine, describe(left), describe(right), describe(c),
                                         chain.attributes),
            {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, c}});
}

}  // namespace

Builders quantised_builders() {
  return {{"quantize", quantising(DNNL_ARG_DST)},
          {"dequantize", quantising(DNNL_ARG_SRC)},
          {"scaled_matmul", scaled_matmul}};
}

}  // namespace opdiff::onednn
