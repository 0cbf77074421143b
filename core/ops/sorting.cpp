// Sorting along one axis. NaN is larger than any number.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

const Attributes ordering{{"axis", -1}, {"descending", 0}, {"stable", 0}};

/// `gives` is "values", "indices" or "ranks".
Value ordered(const Value& x, const Attributes& a, const char* gives) {
  Attributes own{{"gives", gives}};
  for (const auto& entry : ordering.entries()) own = own.with(entry.first, a.integer(entry.first));
  return call("order", {x}, own);
}

Type ordered_type(const Types& in, const Attributes& a) {
  if (is_float(in[0].dtype)) require_float(in[0].dtype);
  const std::string& gives = a.text("gives");
  require(gives == "values" || gives == "indices" || gives == "ranks",
          "'gives' must be values, indices or ranks");
  return {gives == "values" ? in[0].dtype : DType::i64, in[0].shape};
}

Value axis_last(const Value& x, std::int64_t axis) {
  return transpose(x, order_with_last(x.rank(), {axis}));
}

/// For places along the last axis, in rows of this length: their row-major indices.
Value flat_places(const Value& places, std::int64_t length) {
  const Shape rows = reduced_shape(places.shape(), {places.rank() - 1});
  const Value row = reshape(cast(iota(element_count(rows)), DType::i64), rows);
  return (row * static_cast<double>(length)) + places;
}

/// From each row of `x` along `axis`, the elements that the same row of `places` names.
Value take_along(const Value& x, const Value& places, std::int64_t axis) {
  const Value all = reshape(axis_last(x, axis), {element_count(x.shape())});
  return transpose(gather(all, flat_places(axis_last(places, axis), x.shape()[axis]), 0),
                   inverse_order(order_with_last(x.rank(), {axis})));
}

/// How many of the indices name an element that does not belong at their place, or one twice.
Value misplaced(const Value& x, const Value& places, const Attributes& a) {
  if (!places || element_count(places.shape()) == 0) return {};
  const std::int64_t axis = a.integer("axis");
  const Value named = take_along(x, places, axis);
  const Value right = take(ordered(x, a, "values"), axis, 0, places.shape()[axis]);
  const Value agree =
      maximum(equal(named, right), minimum(not_equal(named, named), not_equal(right, right)));
  const Value flat = flat_places(axis_last(places, axis), x.shape()[axis]);
  const Value uses = scatter_add(broadcast(constant(0, DType::i32), {element_count(x.shape())}),
                                 flat, broadcast(constant(1, DType::i32), flat.shape()), 0);
  return sum(1 - cast(agree, DType::i32), axis_range(0, x.rank())) + sum(maximum(uses - 1, 0), {0});
}

Values sorting_gradient(const Backward& b) {
  Attributes a;
  for (const auto& entry : ordering.entries())
    a = a.with(entry.first, b.attributes.integer(entry.first));
  return call_all("sort_grad", {b.x(), b.dy()}, a);
}

/// The first `k` of the sorted values, or all of them, and their indices.
Op sorting(const char* name, const Attributes& attributes) {
  Op op{.name = name, .attributes = attributes, .gradient = sorting_gradient};
  op.define = [](const Values& in, const Attributes& a) {
    const std::int64_t axis = a.integer("axis");
    const std::int64_t length = in[0].shape()[axis];
    const std::int64_t k = a.entries().contains("k") ? a.integer("k") : length;
    require(k >= 0 && k <= length, "'k' must lie between 0 and {}", length);
    return Values{take(ordered(in[0], a, "values"), axis, 0, k),
                  take(ordered(in[0], a, "indices"), axis, 0, k)};
  };
  op.balance = [](const Values& v, const Attributes& a) { return misplaced(v[0], v[2], a); };
  return op;
}

/// `dy` may be shorter than `x`, as that of `topk` is.
Values sort_grad(const Values& in, const Attributes& a) {
  const std::int64_t axis = a.integer("axis");
  require(in[1].rank() == in[0].rank() && in[1].shape()[axis] <= in[0].shape()[axis] &&
              reduced_shape(in[1].shape(), {axis}) == reduced_shape(in[0].shape(), {axis}),
          "dy must be like x, or shorter along the axis");
  return {
      take_along(padded_to(in[1], axis, in[0].shape()[axis]), ordered(in[0], a, "ranks"), axis)};
}

}  // namespace

std::vector<Op> sorting_ops() {
  return {
      {.name = "order",
       .attributes = ordering.with("gives", "values"),
       .infer = ordered_type,
       .gradient = sorting_gradient,
       .balance =
           [](const Values& v, const Attributes& a) {
             if (a.text("gives") == "values") return Value{};
             if (a.text("gives") == "indices") return misplaced(v[0], v[1], a);
             return misplaced(
                 v[0], ordered(v[1], a.with("descending", 0).with("stable", 1), "indices"), a);
           }},
      sorting("sort", ordering),
      sorting("topk", ordering.with("descending", 1).with("k", 1)),
      {.name = "sort_grad",
       .operands = {"x", "dy"},
       .attributes = ordering,
       .define = sort_grad,
       .balance =
           [](const Values& v, const Attributes& a) {
             return sum(v[2], {a.integer("axis")}) - sum(v[1], {a.integer("axis")});
           }},
  };
}

}  // namespace opdiff
