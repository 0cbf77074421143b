#include "graph/idioms.hpp"

namespace opdiff {
namespace {

const Attributes over_axes{{"axes", Shape{-1}}, {"keep_dims", 0}};

Type reduced_type(const Types& in, const Attributes& a) {
  if (is_float(in[0].dtype)) require_float(in[0].dtype);
  return {in[0].dtype, reduced_shape(in[0].shape, a.integers("axes"), a.integer("keep_dims") != 0)};
}

/// `dy` has the rank of `x` when it gets here.
using ReductionRule = Value (*)(const Value& x, const Value& dy, const Shape& axes);

Op reduction(const char* name, ReductionRule rule, decltype(Op::define) define = nullptr) {
  Op op{
      .name = name, .kind = Kind::reduction, .attributes = over_axes, .define = std::move(define)};
  if (!op.define) op.infer = reduced_type;
  op.gradient = [rule](const Backward& b) {
    const Shape& axes = b.attributes.integers("axes");
    return Values{rule(b.x(), reshape(b.dy(), reduced_shape(b.x().shape(), axes)), axes)};
  };
  return op;
}

/// The product of the others, with no division by a zero. A zero times a product that is not finite
/// is NaN, which leaves the gradient free.
Value prod_gradient(const Value& x, const Value& dy, const Shape& axes) {
  const Value zero = cast(equal(x, 0), x.dtype());
  const Value factors = x + zero;
  const Value product = call("prod", {factors}, {{"axes", axes}, {"keep_dims", 1}});
  return select(sum(zero, axes, keep_dims) - zero > 0.5, product * 0 * dy, dy * product / factors);
}

/// The gradient of `max` or `min`: the tied elements share `dy` in any way.
Op reduced_extremum_grad(const char* name, const char* forward) {
  return {.name = name,
          .operands = {"x", "dy"},
          .attributes = {{"axes", Shape{-1}}},
          .define =
              [=](const Values& in, const Attributes& a) {
                const Value& dy = in[1];
                const Value best = call(forward, {in[0]}, a.with("keep_dims", 1));
                require_shape(dy, best.shape(), "dy");
                const Value hit = equal(in[0], best);
                const Value ties = sum(cast(hit, dy.dtype()), a.integers("axes"), keep_dims);
                const Value share = dy / maximum(ties, 1);
                return Values{select(hit, either(share, {dy, select(ties > 1.5, 0, dy)}), 0)};
              },
          .balance =
              [](const Values& v, const Attributes& a) {
                if (element_count(v[0].shape()) == 0) return Value{};
                // A row with a NaN has no ties, and its gradient may go anywhere or nowhere.
                const Value top = max(v[0], a.integers("axes"), keep_dims);
                return sum(v[2], a.integers("axes"), keep_dims) -
                       select(equal(top, top), v[1], top);
              }};
}

/// The index of the first extreme element, where a NaN is the most extreme.
Op arg_extremum(const char* name, const char* extremum) {
  return {.name = name,
          .attributes = {{"axis", -1}},
          .define = [=](const Values& in, const Attributes& a) {
            const Value& x = in[0];
            const std::int64_t axis = a.integer("axis");
            require(x.shape()[axis] > 0, "the axis is empty");
            const Value best = call(extremum, {x}, {{"axes", Shape{axis}}, {"keep_dims", 1}});
            const Value hit = maximum(equal(x, best), not_equal(x, x));
            const Value places = select(hit, positions(x, axis), count_over(x, {axis}) - 1);
            return Values{cast(min(places, {axis}), DType::i64)};
          }};
}

/// At each place, the sum of the elements from there on.
Value later_sums(const Value& x, const Attributes& a) {
  const std::int64_t axis = a.integer("axis");
  const std::int64_t length = x.shape()[axis];
  return take(call("cumsum", {take(x, axis, length - 1, length, -1)}, a), axis, length - 1, length,
              -1);
}

/// With no division by a zero: the first zero of a row gets the products that leave it out.
Value cumprod_gradient(const Backward& b) {
  const Value x = wide(b.x());
  const Value dy = wide(b.dy());
  const Value is_zero = equal(x, 0);
  const Value zeros = call("cumsum", {cast(is_zero, DType::i32)}, b.attributes);
  const Value others = call("cumprod", {select(is_zero, 1, x)}, b.attributes);
  const Value at_first_zero = later_sums(select(equal(zeros, 1), dy * others, 0), b.attributes);
  return select(is_zero, at_first_zero,
                later_sums(dy * wide(b.y()), b.attributes) / select(is_zero, 1, x));
}

Op scan(const char* name, Value (*gradient)(const Backward&)) {
  return {.name = name,
          .attributes = {{"axis", -1}},
          .infer =
              [](const Types& in, const Attributes&) {
                if (is_float(in[0].dtype)) require_float(in[0].dtype);
                return in[0];
              },
          .gradient = [=](const Backward& b) { return Values{gradient(b)}; }};
}

Values logsumexp(const Values& in, const Attributes& a) {
  require_float(in[0].dtype());
  const Shape& axes = a.integers("axes");
  const Value top = max(in[0], axes, keep_dims);
  const Value shift = select(abs(top) < infinity, top, 0);
  const Value y = shift + log(sum(exp(in[0] - shift), axes, keep_dims));
  return {reshape(y, reduced_shape(in[0].shape(), axes, a.integer("keep_dims") != 0))};
}

Values logsumexp_gradient(const Backward& b) {
  const Shape kept = reduced_shape(b.x().shape(), b.attributes.integers("axes"));
  return {wide(reshape(b.dy(), kept)) * exp(wide(b.x()) - wide(reshape(b.y(), kept)))};
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      reduction("sum", [](auto& x, auto& dy, auto&) { return broadcast(dy, x.shape()); }),
      reduction("prod", prod_gradient),
      reduction("max", [](auto& x, auto& dy,
                          auto& axes) { return call("max_grad", {x, dy}, {{"axes", axes}}); }),
      reduction("min", [](auto& x, auto& dy,
                          auto& axes) { return call("min_grad", {x, dy}, {{"axes", axes}}); }),
      reduction(
          "mean",
          [](auto& x, auto& dy, auto& axes) {
            return broadcast(cast(dy, compute_type(dy.dtype())) / count_over(x, axes), x.shape());
          },
          [](const Values& in, const Attributes& a) {
            require_float(in[0].dtype());
            return Values{call("sum", in, a) / count_over(in[0], a.integers("axes"))};
          }),
      reduced_extremum_grad("max_grad", "max"),
      reduced_extremum_grad("min_grad", "min"),
      arg_extremum("argmax", "max"),
      arg_extremum("argmin", "min"),
      scan("cumsum", [](auto& b) { return later_sums(b.dy(), b.attributes); }),
      scan("cumprod", cumprod_gradient),
      {.name = "logsumexp",
       .kind = Kind::reduction,
       .attributes = over_axes,
       .define = logsumexp,
       .gradient = logsumexp_gradient},
  };
}

}  // namespace opdiff
