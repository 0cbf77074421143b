#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

using Reduce = Value (*)(const Value& x, const Shape& axes, bool keep);

/// With `noop_with_empty_axes` and no axes, the steps around the reduction still apply.
Rule reduction(Reduce reduce) {
  return {[reduce](Call& c) {
            Shape axes = from_front(c.list_or_input("axes", 1).value_or(Shape{}), c[0].rank());
            if (!c.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, c[0].rank());
            return Values{cast(reduce(c[0], axes, c.flag("keepdims", true)), c[0].dtype())};
          },
          "axes keepdims noop_with_empty_axes"};
}

Value as_float(const Value& x) { return is_float(x.dtype()) ? wide(x) : cast(x, DType::f64); }

Value average(const Value& x, const Shape& axes, bool keep) {
  return is_float(x.dtype()) ? mean(x, axes, keep) : sum(x, axes, keep) / count_over(x, axes);
}

Value multiplied(const Value& x, const Shape& axes, bool keep) {
  return call("prod", {x}, {{"axes", axes}, {"keep_dims", keep ? 1 : 0}});
}

Value sum_of_sizes(const Value& x, const Shape& axes, bool keep) { return sum(abs(x), axes, keep); }

Value sum_of_squares(const Value& x, const Shape& axes, bool keep) {
  const Value y = wide(x);
  return sum(y * y, axes, keep);
}

Value length(const Value& x, const Shape& axes, bool keep) {
  const Value squares = sum_of_squares(as_float(x), axes, keep);
  // An integer's root is truncated. The half keeps that of 25 clear of 4.999, and changes no
  // result.
  return sqrt(is_float(x.dtype()) ? squares : squares + 0.5);
}

Value log_sum(const Value& x, const Shape& axes, bool keep) {
  return log(sum(as_float(x), axes, keep));
}

Value log_sum_exp(const Value& x, const Shape& axes, bool keep) {
  const Value y = call("logsumexp", {is_float(x.dtype()) ? x : as_float(x)},
                       {{"axes", axes}, {"keep_dims", keep ? 1 : 0}});
  // An integer's result is truncated, so rounding must not take it below the largest element.
  return is_float(x.dtype()) ? y : maximum(y, max(as_float(x), axes, keep));
}

Rule arg_extremum(const char* op) {
  return {[op](Call& c) {
            const std::int64_t axis = c.axis(0);
            const bool last = c.flag("select_last_index");
            Value place = call(op, {last ? flipped(c[0], axis) : c[0]}, {{"axis", axis}});
            if (last) place = (count_over(c[0], {axis}) - 1) - place;
            return Values{
                reshape(place, reduced_shape(c[0].shape(), {axis}, c.flag("keepdims", true)))};
          },
          "axis keepdims select_last_index"};
}

Value hardmax(const Value& x, std::int64_t axis) {
  const Value best =
      reshape(call("argmax", {x}, {{"axis", axis}}), reduced_shape(x.shape(), {axis}));
  return cast(equal(cast(best, DType::i32), positions(x, axis)), x.dtype());
}

/// Before opset 13 these work on all the axes from `axis` on, as one.
Rule along_axis(Value (*apply)(const Value&, std::int64_t)) {
  return {[apply](Call& c) {
            if (c.opset() >= 13) return Values{apply(c[0], c.axis(-1))};
            const std::int64_t axis = c.axis(1);
            Shape joined = sizes_of(c[0].shape(), 0, axis);
            joined.push_back(element_count(sizes_of(c[0].shape(), axis)));
            return Values{reshape(apply(reshape(c[0], joined), axis), c[0].shape())};
          },
          "axis"};
}

Values running(Call& c, const char* op, double identity) {
  const Shape given = from_front(c.integers(1), c[0].rank());
  require(given.size() == 1, "it takes one axis");
  const std::int64_t axis = given[0];
  const bool reverse = c.flag("reverse");
  Value x = reverse ? flipped(c[0], axis) : c[0];
  if (c.flag("exclusive")) {
    Shape before(x.rank());
    before[axis] = 1;
    x = sliced(
        call("pad", {x}, {{"before", before}, {"after", Shape(x.rank())}, {"value", identity}}),
        axis, 0, x.shape()[axis]);
  }
  x = call(op, {x}, {{"axis", axis}});
  return {reverse ? flipped(x, axis) : x};
}

Values top_k(Call& c) {
  const Shape k = c.integers(1);
  require(k.size() == 1, "K must hold one number");
  c.flag("sorted");
  return call_all("topk", {c[0]},
                  {{"axis", c.axis(-1)}, {"k", k[0]}, {"descending", c.integer("largest", 1)}});
}

Values lp_normalisation(Call& c) {
  const Value x = wide(c[0]);
  const Value norm = (c.integer("p", 2) == 1 ? sum_of_sizes : length)(x, {c.axis(-1)}, keep_dims);
  return {cast(select(equal(norm, 0), 0, x / norm), c[0].dtype())};
}

Rule global_pool(Reduce reduce) {
  return {[reduce](Call& c) {
    require(c[0].rank() > 2, "it takes [N, C, ...]");
    return Values{reduce(c[0], axis_range(2, c[0].rank()), keep_dims)};
  }};
}

}  // namespace

Rules reduction_rules() {
  return {
      {"ArgMax", arg_extremum("argmax")},
      {"ArgMin", arg_extremum("argmin")},
      {"CumProd", {[](Call& c) { return running(c, "cumprod", 1); }, "exclusive reverse"}},
      {"CumSum", {[](Call& c) { return running(c, "cumsum", 0); }, "exclusive reverse"}},
      {"TopK", {top_k, "axis largest sorted=1"}},
      {"GlobalAveragePool", global_pool(mean)},
      {"GlobalMaxPool", global_pool(max)},
      {"Hardmax", along_axis(hardmax)},
      {"LogSoftmax", along_axis(log_softmax)},
      {"LpNormalization", {lp_normalisation, "axis p=1|2"}},
      {"ReduceL1", reduction(sum_of_sizes)},
      {"ReduceL2", reduction(length)},
      {"ReduceLogSum", reduction(log_sum)},
      {"ReduceLogSumExp", reduction(log_sum_exp)},
      {"ReduceMax", reduction(max)},
      {"ReduceMean", reduction(average)},
      {"ReduceMin", reduction(min)},
      {"ReduceProd", reduction(multiplied)},
      {"ReduceSum", reduction(sum)},
      {"ReduceSumSquare", reduction(sum_of_squares)},
      {"Softmax", along_axis(softmax)},
  };
}

}  // namespace opdiff::onnx_import
