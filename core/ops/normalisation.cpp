// Layer, batch and group normalisation differ only in the axes of their statistics and parameters.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

struct Axes {
  Shape averaged;  ///< the statistics are taken over these
  Shape shared;    ///< the parameters are the same along these
};

using AxesOf = Axes (*)(const Value& x, const Attributes&);

Axes layer_axes(const Value& x, const Attributes& a) {
  return {axis_range(a.integer("axis"), x.rank()), axis_range(0, a.integer("parameter_axis"))};
}

Axes batch_axes(const Value& x, const Attributes& a) {
  Shape others = axis_range(0, x.rank());
  std::erase_if(others, [&](auto axis) { return contains(a.integers("channel_axes"), axis); });
  return {others, others};
}

/// `operand`, which has the shape of `x` without `axes`, made to broadcast against `x`.
Value spread(const Value& operand, const Value& x, const Shape& axes, std::string_view name) {
  require_shape(operand, reduced_shape(x.shape(), axes, false), name);
  return reshape(operand, reduced_shape(x.shape(), axes));
}

/// `in` is x, gamma and beta.
Value normalised(const Values& in, const Value& average, const Value& variance, const Axes& axes,
                 const Attributes& a) {
  const Value& x = in[0];
  const Value scale = rsqrt(spread(variance, x, axes.averaged, "the variance") + a.real("epsilon"));
  const Value unit = (x - spread(average, x, axes.averaged, "the mean")) * scale;
  return (unit * spread(in[1], x, axes.shared, "gamma")) + spread(in[2], x, axes.shared, "beta");
}

/// What the statistics' own upstream gradients add to dx.
Value through_statistics(const Backward& b, Value dx, const Shape& axes) {
  const DType wide = b.outputs[1].dtype();
  const auto per_element = [&](const Value& v) { return spread(v, b.x(), axes, "a statistic"); };
  const double count = count_over(b.x(), axes);
  if (b.upstream[1]) dx = cast(dx, wide) + (per_element(b.upstream[1]) / count);
  if (!b.upstream[2]) return dx;
  const Value centred = cast(b.x(), wide) - per_element(b.outputs[1]);
  return cast(dx, wide) + (centred * (per_element(b.upstream[2]) / (count / 2)));
}

/// dx, dgamma and dbeta, from y's upstream gradient.
Values backward_call(const std::string& name, const Backward& b) {
  const Value dy = b.dy() ? b.dy() : zeros_like(b.y());
  return call_all(name + "_grad", {b.x(), b.inputs[1], b.outputs[1], b.outputs[2], dy},
                  b.attributes);
}

Op forward(const std::string& name, AxesOf axes_of, const Attributes& attributes) {
  Op op{.name = name, .operands = {"x", "gamma", "beta"}, .attributes = attributes};
  op.define = [=](const Values& in, const Attributes& a) {
    const Axes axes = axes_of(in[0], a);
    const Value average = mean(in[0], axes.averaged);
    const Value centred = in[0] - spread(average, in[0], axes.averaged, "the mean");
    const Value variance = mean(centred * centred, axes.averaged);
    return Values{normalised(in, average, variance, axes, a), average, variance};
  };
  op.stored_as = [](const Types& in, const Attributes&) {
    return std::vector{in[0].dtype, compute_type(in[0].dtype), compute_type(in[0].dtype)};
  };
  op.gradient = [=](const Backward& b) {
    Values d = backward_call(name, b);
    d[0] = through_statistics(b, d[0], axes_of(b.x(), b.attributes).averaged);
    return d;
  };
  op.in_place = {0};
  return op;
}

Op backward(const std::string& name, AxesOf axes_of, const Attributes& attributes) {
  Op op{
      .name = name, .operands = {"x", "gamma", "mean", "variance", "dy"}, .attributes = attributes};
  op.define = [=](const Values& in, const Attributes& a) {
    const Value& x = in[0];
    const Value& dy = in[4];
    require_shape(dy, x.shape(), "dy");
    const Axes axes = axes_of(x, a);
    const Value scale = rsqrt(spread(in[3], x, axes.averaged, "the variance") + a.real("epsilon"));
    const Value unit = (x - spread(in[2], x, axes.averaged, "the mean")) * scale;
    const Value g = dy * spread(in[1], x, axes.shared, "gamma");
    const auto average = [&](const Value& v) { return mean(v, axes.averaged, keep_dims); };
    return Values{scale * (g - average(g) - (unit * average(g * unit))),
                  sum(dy * unit, axes.shared), sum(dy, axes.shared)};
  };
  op.stored_as = [](const Types& in, const Attributes&) {
    return std::vector{in[0].dtype, in[1].dtype, in[1].dtype};
  };
  return op;
}

/// `x` [N, C, ...] as [N, groups, channels in a group, places], or a parameter [C] as the middle
/// two.
Value in_groups(const Value& v, const Value& x, const Attributes& a) {
  const std::int64_t groups = a.integer("groups");
  require(x.rank() >= 2 && groups > 0 && x.shape()[1] % groups == 0,
          "it takes [N, C, ...], and 'groups' must divide the channels");
  const Shape channels{groups, x.shape()[1] / groups};
  if (v.shape() == x.shape())
    return reshape(v,
                   {x.shape()[0], channels[0], channels[1], element_count(sizes_of(x.shape(), 2))});
  require_shape(v, {x.shape()[1]}, "gamma and beta");
  return reshape(v, channels);
}

Axes group_axes(const Value&, const Attributes&) { return {{2, 3}, {0, 3}}; }

const Attributes grouping{{"groups", 1}, {"epsilon", 1e-5}};

Op group_norm() {
  Op op = forward("group_norm", group_axes, grouping);
  op.define = [define = op.define](const Values& in, const Attributes& a) {
    Values results = define(
        {in_groups(in[0], in[0], a), in_groups(in[1], in[0], a), in_groups(in[2], in[0], a)}, a);
    results[0] = reshape(results[0], in[0].shape());
    return results;
  };
  op.gradient = [](Backward b) {
    const Value x = b.x();
    Values d = backward_call("group_norm", b);
    b.inputs[0] = in_groups(x, x, b.attributes);
    if (b.upstream[1] || b.upstream[2])
      d[0] = reshape(through_statistics(b, in_groups(d[0], x, b.attributes), {2, 3}), x.shape());
    return d;
  };
  return op;
}

Op group_norm_grad() {
  Op op = backward("group_norm_grad", group_axes, grouping);
  op.define = [define = op.define](const Values& in, const Attributes& a) {
    require_shape(in[4], in[0].shape(), "dy");
    const auto grouped = [&](std::size_t i) { return in_groups(in[i], in[0], a); };
    const Values d = define({grouped(0), grouped(1), in[2], in[3], grouped(4)}, a);
    return Values{reshape(d[0], in[0].shape()), reshape(d[1], in[1].shape()),
                  reshape(d[2], in[1].shape())};
  };
  return op;
}

/// Libraries also fold the statistics into one scale and one shift, which rounds differently.
Values batch_norm_inference(const Values& in, const Attributes& a) {
  const Axes axes = batch_axes(in[0], a);
  const Value y = normalised(in, in[3], in[4], axes, a);
  const Value scale = in[1] * rsqrt(in[4] + a.real("epsilon"));
  const Value shift = spread(in[2] - (in[3] * scale), in[0], axes.shared, "beta");
  return {either(y, {(in[0] * spread(scale, in[0], axes.shared, "gamma")) + shift})};
}

Values rms_norm(const Values& in, const Attributes& a) {
  const Value& x = in[0];
  const std::int64_t axis = a.integer("axis");
  require_shape(in[1], sizes_of(x.shape(), axis), "gamma");
  return {x * rsqrt(mean(x * x, axis_range(axis, x.rank()), keep_dims) + a.real("epsilon")) *
          in[1]};
}

const Attributes layer{{"axis", -1}, {"parameter_axis", -1}, {"epsilon", 1e-5}};
const Attributes batch{{"channel_axes", Shape{1}}, {"epsilon", 1e-5}};

}  // namespace

std::vector<Op> normalisation_ops() {
  return {
      forward("layer_norm", layer_axes, layer),
      backward("layer_norm_grad", layer_axes, layer),
      forward("batch_norm", batch_axes, batch),
      backward("batch_norm_grad", batch_axes, batch),
      group_norm(),
      group_norm_grad(),
      {.name = "batch_norm_inference",
       .operands = {"x", "gamma", "beta", "mean", "variance"},
       .attributes = batch,
       .define = batch_norm_inference,
       .in_place = {0}},
      {.name = "rms_norm",
       .operands = {"x", "gamma"},
       .attributes = {{"axis", -1}, {"epsilon", 1e-5}},
       .define = rms_norm,
       .in_place = {0}},
  };
}

}  // namespace opdiff
