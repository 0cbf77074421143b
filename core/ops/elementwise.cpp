// Elementwise composites other than activations.

#include <numbers>
#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Values sign(const Values& in, const Attributes&) {
  const Value& x = in[0];
  const Value not_positive = is_signed(x.dtype()) ? select(x < 0, -1, x) : x;
  return {select(x > 0, 1, not_positive)};
}

Op logical(const char* name, const char* primitive) {
  return {
      .name = name,
      .kind = Kind::elementwise,
      .operands = {"x", "y"},
      .define = [=](const Values& in, const Attributes&) {
        return Values{call(primitive, {cast(in[0], DType::boolean), cast(in[1], DType::boolean)})};
      }};
}

Values bitwise_not(const Values& in, const Attributes&) {
  const DType dtype = in[0].dtype();
  require(!is_float(dtype) && dtype != DType::boolean && dtype != DType::u64,
          "it takes integers, but for u64, whose results would lie beyond 2^53");
  return {(is_signed(dtype) ? -1 : format_of(dtype).largest) - in[0]};
}

/// The angle of the point (x, y). Two zeros or two infinities have no quotient, so they get that
/// of a point on the axis, or on the diagonal.
Values angle_of(const Values& in, const Attributes&) {
  const Value y = broadcast(in[0], broadcast_shapes(in[0].shape(), in[1].shape()));
  const Value& x = in[1];
  const auto has_sign = [](const Value& v) { return minimum(v, 1 / v) < 0; };
  const Value is_diagonal = equal(minimum(abs(x), abs(y)), infinity);
  const Value is_origin = equal(maximum(abs(x), abs(y)), 0);
  const Value acute = call("atan", {select(is_diagonal, 1, select(is_origin, 0, abs(y) / abs(x)))});
  const Value size = select(has_sign(x), std::numbers::pi - acute, acute);
  return {select(has_sign(y), -size, size)};
}

Values angle_gradient(const Backward& b) {
  const Value y = wide(b.x());
  const Value x = wide(b.inputs[1]);
  const Value squares = (x * x) + (y * y);
  // At the origin the slope is only a convention, and the NaN of 0 / 0 leaves it free.
  return {wide(b.dy()) * (x / squares), -wide(b.dy()) * (y / squares)};
}

/// A chain of additions, with the bound of a sum, which holds in any order.
Values add_n(const Values& in, const Attributes&) {
  Value total = in[0];
  for (std::size_t i = 1; i < in.size(); ++i) total = total + in[i];
  Values rows;
  for (const Value& x : in) {
    rows.push_back(reshape(broadcast(x, total.shape()), {1, element_count(total.shape())}));
  }
  return {either(total, {reshape(sum(call("concat", rows), {0}), total.shape())})};
}

/// The gradient of `minimum` or `maximum`. `wins` is the comparison that picks x.
Op extremum_grad(const char* name, const char* wins) {
  Op op{.name = name, .operands = {"x", "y", "dz"}, .attributes = {{"wanted", "both"}}};
  op.define = [=](const Values& in, const Attributes& a) {
    const Value& dz = in[2];
    require_shape(dz, broadcast_shapes(in[0].shape(), in[1].shape()), "dz");
    const auto share = [&](const Value& mine, const Value& other) {
      const Value tie = either(dz * 0.5, {dz, number(0, dz)});
      const Value rest = select(call(wins, {other, mine}), 0, tie);
      return sum_to(select(call(wins, {mine, other}), dz, rest), mine.shape());
    };
    const std::string& wanted = a.text("wanted");
    if (wanted == "dx") return Values{share(in[0], in[1])};
    if (wanted == "dy") return Values{share(in[1], in[0])};
    require(wanted == "both", "'wanted' must be dx, dy or both");
    return Values{share(in[0], in[1]), share(in[1], in[0])};
  };
  op.balance = [](const Values& v, const Attributes&) {
    if (v.size() < 5 || !v[3] || !v[4]) return Value{};
    // The sizes that neither operand is broadcast along, aligned at the back.
    const std::int64_t rank = std::min(v[3].rank(), v[4].rank());
    Shape shared = sizes_of(v[3].shape(), v[3].rank() - rank);
    const Shape other = sizes_of(v[4].shape(), v[4].rank() - rank);
    for (std::int64_t i = 0; i < rank; ++i) shared[i] = shared[i] == other[i] ? shared[i] : 1;
    // A NaN is no tie, and libraries give its gradient to one operand, to both or to neither.
    const Value dz = select(equal(v[0], v[0]), select(equal(v[1], v[1]), v[2], v[1]), v[0]);
    return sum_to(v[3], shared) + sum_to(v[4], shared) - sum_to(dz, shared);
  };
  return op;
}

}  // namespace

std::vector<Op> elementwise_ops() {
  return {
      {.name = "sign",
       .kind = Kind::elementwise,
       .define = sign,
       .gradient = [](const Backward&) { return Values{}; }},
      {.name = "tan",
       .kind = Kind::elementwise,
       .define = [](const Values& in,
                    const Attributes&) { return Values{sin(in[0]) / cos(in[0])}; },
       .gradient =
           [](const Backward& b) {
             return Values{wide(b.dy()) * (1 + (wide(b.y()) * wide(b.y())))};
           }},
      {.name = "atan2",
       .kind = Kind::elementwise,
       .operands = {"y", "x"},
       .define = angle_of,
       .gradient = angle_gradient},
      {.name = "bitwise_not", .kind = Kind::elementwise, .define = bitwise_not},
      logical("logical_and", "minimum"),
      logical("logical_or", "maximum"),
      logical("logical_xor", "not_equal"),
      {.name = "logical_not",
       .kind = Kind::elementwise,
       .define = [](const Values& in, const Attributes&) { return Values{equal(in[0], 0)}; }},
      {.name = "add_n",
       .kind = Kind::elementwise,
       .operands = {"x..."},
       .define = add_n,
       .gradient = [](const Backward& b) { return Values(b.inputs.size(), b.dy()); }},
      {.name = "axpby",
       .kind = Kind::elementwise,
       .operands = {"x", "y"},
       .attributes = {{"alpha", 1.0}, {"beta", 1.0}},
       .define =
           [](const Values& in, const Attributes& a) {
             return Values{(a.real("alpha") * in[0]) + (a.real("beta") * in[1])};
           }},
      {.name = "dropout",
       .kind = Kind::elementwise,
       .operands = {"x", "mask"},
       .attributes = {{"keep_probability", 0.5}},
       .define =
           [](const Values& in, const Attributes& a) {
             const double keep = a.real("keep_probability");
             require(keep > 0 && keep <= 1, "the keep probability must lie in (0, 1]");
             return Values{select(in[1], in[0] / keep, 0)};
           }},
      extremum_grad("minimum_grad", "less"),
      extremum_grad("maximum_grad", "greater"),
  };
}

}  // namespace opdiff
