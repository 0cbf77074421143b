// Matrix products and normalisations.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

Value filled(double value, const Value& like, const Shape& shape) {
  return constant(Tensor(like.dtype(), shape, std::vector<double>(element_count(shape), value)));
}

Attributes epsilon_of(Call& c) { return {{"epsilon", c.real("epsilon", 1e-5F)}}; }

/// y, the mean and the variance over the axes from `axis` on, with no scale and no shift.
Values standardised(Call& c, const Value& x, std::int64_t axis) {
  const Shape row{x.shape().back()};
  return call_all("layer_norm", {x, filled(1, x, row), filled(0, x, row)},
                  epsilon_of(c).with("axis", axis));
}

/// Input 0 as it is normalised. With the default `stash_type`, even f64 is normalised in f32.
Value stashed(Call& c) { return cast(c[0], c.dtype("stash_type", DType::f32)); }

/// Whether the op's own kernel applies: its parameters are like a row, and it is not to be
/// narrowed.
bool is_plain(Call& c, const Shape& row) {
  const auto like_row = [&](std::size_t i) {
    return !c.has(i) || c[i].type() == Type{c[0].dtype(), row};
  };
  return like_row(1) && like_row(2) && stashed(c).dtype() == compute_type(c[0].dtype());
}

Value scaled(const Value& unit, const Value& scale, const Value& shift) {
  const Value y = cast(unit, compute_type(scale.dtype())) * broadcast(wide(scale), unit.shape());
  return cast(shift ? y + broadcast(wide(shift), y.shape()) : y, scale.dtype());
}

Values layer_normalisation(Call& c) {
  const std::int64_t axis = c.axis(-1);
  const Shape row = sizes_of(c[0].shape(), axis);
  const Attributes epsilon = epsilon_of(c);
  Values results;
  if (is_plain(c, row)) {
    results = call_all("layer_norm", {c[0], c[1], c.has(2) ? c[2] : filled(0, c[0], row)},
                       epsilon.with("axis", axis).with("parameter_axis", axis));
  } else {
    results = standardised(c, stashed(c), axis);
    results[0] = scaled(results[0], c[1], c.has(2) ? c[2] : Value{});
  }
  const Shape kept = reduced_shape(c[0].shape(), axis_range(axis, c[0].rank()));
  return {results[0], reshape(results[1], kept),
          rsqrt(reshape(results[2], kept) + epsilon.real("epsilon"))};
}

Values rms_normalisation(Call& c) {
  const std::int64_t axis = c.axis(-1);
  const Shape row = sizes_of(c[0].shape(), axis);
  const Attributes attributes = epsilon_of(c).with("axis", axis);
  require(!c.has(2), "it takes two inputs");
  if (is_plain(c, row)) return call_all("rms_norm", {c[0], c[1]}, attributes);
  const Value x = stashed(c);
  return {scaled(call("rms_norm", {x, filled(1, x, row)}, attributes), c[1], {})};
}

Values in_groups(Call& c, const Value& x, std::int64_t groups) {
  require(x.rank() >= 2 && groups > 0 && x.shape()[1] % groups == 0,
          "it takes [N, C, ...], with channels that divide into its groups");
  if (x.dtype() == compute_type(c[0].dtype()) && c[1].type() == Type{c[0].dtype(), {x.shape()[1]}})
    return {call("group_norm", {c[0], c[1], c[2]}, epsilon_of(c).with("groups", groups))};
  const Shape rows{x.shape()[0], groups, element_count(sizes_of(x.shape(), 1)) / groups};
  const Value unit = standardised(c, reshape(x, rows), 2)[0];
  // In opset 18, GroupNormalization has one scale for each group, not for each channel.
  const Value shaped =
      element_count(c[1].shape()) == x.shape()[1] ? reshape(unit, x.shape()) : unit;
  const Value y = scaled(shaped, along(c[1], 1, shaped.rank()), along(c[2], 1, shaped.rank()));
  return {reshape(y, x.shape())};
}

Values instance_normalisation(Call& c) {
  require(c[0].rank() >= 2, "it takes [N, C, ...]");
  return in_groups(c, wide(c[0]), c[0].shape()[1]);
}

Values local_response(Call& c) {
  const Value x = wide(c[0]);
  const std::int64_t size = c.integer("size");
  require(x.rank() >= 2, "it takes [N, C, ...]");
  const Value squares =
      reshape(x * x, {x.shape()[0], 1, x.shape()[1], element_count(sizes_of(x.shape(), 2))});
  const Value average = call("avg_pool", {squares},
                             {{"kernel", Shape{size}},
                              {"stride", Shape{1}},
                              {"padding", Shape{(size - 1) / 2, size / 2}},
                              {"count_padding", 1}});
  const Value base = c.real("bias", 1) + (c.real("alpha", 1e-4F) * reshape(average, x.shape()));
  return {cast(x / pow(base, c.real("beta", 0.75F)), c[0].dtype())};
}

Values batch_normalisation(Call& c) {
  const double momentum = c.real("momentum", 0.9F);
  if (!c.flag("training_mode")) {
    require(c.output_count() == 1, "its statistics as outputs need 'training_mode', from opset 14");
    return call_all("batch_norm_inference", c.all(), epsilon_of(c));
  }
  Values results = call_all("batch_norm", {c[0], c[1], c[2]}, epsilon_of(c));
  for (const std::size_t i : {1, 2}) {
    const Value old = wide(c[i + 2]);
    require_shape(old, results[i].shape(), "a running statistic");
    results[i] =
        cast((old * momentum) + (cast(results[i], old.dtype()) * (1 - momentum)), c[i + 2].dtype());
  }
  return results;
}

}  // namespace

Value product(const Value& a, const Value& b) {
  const Value y = matmul(a.rank() == 1 ? reshape(a, {1, a.shape()[0]}) : a,
                         b.rank() == 1 ? reshape(b, {b.shape()[0], 1}) : b);
  Shape added;
  if (a.rank() == 1) added.push_back(y.rank() - 2);
  if (b.rank() == 1) added.push_back(y.rank() - 1);
  return reshape(y, reduced_shape(y.shape(), added, false));
}

Values general_product(Call& c) {
  require(c[0].rank() == 2 && c[1].rank() == 2, "it takes two matrices");
  const Attributes flags{{"transpose_a", c.integer("transA", 0)},
                         {"transpose_b", c.integer("transB", 0)}};
  const double alpha = c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  if (alpha == 1 && !c.has(2)) return call_all("gemm", {c[0], c[1]}, flags);
  if (alpha == 1 && beta == 1) return call_all("gemm", {c[0], c[1], c[2]}, flags);
  const std::string working(to_string(compute_type(c[0].dtype())));
  Value y = call("gemm", {c[0], c[1]}, flags.with("dtype", working));
  if (alpha != 1) y = y * alpha;
  // As in BLAS, with a beta of 0 not even a NaN in C counts.
  if (c.has(2) && c.type(2).dtype == c[0].dtype() && beta != 0)
    y = y + broadcast(wide(c[2]) * beta, y.shape());
  return {cast(y, c[0].dtype())};
}

Rules network_rules() {
  return {
      {"BatchNormalization", {batch_normalisation, "epsilon momentum training_mode"}},
      {"Gemm", {general_product, "alpha beta transA transB"}},
      {"GroupNormalization",
       {[](Call& c) { return in_groups(c, stashed(c), c.integer("num_groups")); },
        "epsilon num_groups stash_type=1|11"}},
      {"InstanceNormalization", {instance_normalisation, "epsilon"}},
      {"LayerNormalization", {layer_normalisation, "axis epsilon stash_type=1|11"}},
      {"MatMul", {[](Call& c) { return Values{product(c[0], c[1])}; }}},
      {"Einsum",
       {[](Call& c) {
          return call_all("einsum", c.all(), {{"equation", c.get<std::string>("equation")}});
        },
        "equation"}},
      {"LRN", {local_response, "alpha beta bias size"}},
      {"SimplifiedLayerNormalization", {rms_normalisation, "axis epsilon stash_type=1|11"}},
      {"RMSNormalization", {rms_normalisation, "axis epsilon stash_type=1|11"}},
  };
}

}  // namespace opdiff::onnx_import
