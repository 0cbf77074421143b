// The elementwise primitives of several operands.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Shape common_shape(const Types& in) {
  Shape shape;
  for (const Type& type : in) shape = broadcast_shapes(shape, type.shape);
  return shape;
}

Type any_type(const Types& in, const Attributes&) {
  const DType dtype = common_dtype(in);
  if (is_float(dtype)) require_float(dtype);
  return {dtype, common_shape(in)};
}

Type number_type(const Types& in, const Attributes& a) {
  require(in[0].dtype != DType::boolean, "it does not take bool");
  return any_type(in, a);
}

Type float_type(const Types& in, const Attributes& a) {
  require_float(in[0].dtype);
  return any_type(in, a);
}

Type integer_type(const Types& in, const Attributes& a) {
  require(!is_float(in[0].dtype), "it takes integers");
  return number_type(in, a);
}

Type bool_type(const Types& in, const Attributes& a) {
  return {DType::boolean, any_type(in, a).shape};
}

using BinaryRule = Values (*)(const Value& x, const Value& y, const Value& z, const Value& dz);

Op binary(const char* name, Type (*infer)(const Types&, const Attributes&),
          BinaryRule rule = nullptr, Op::Ulps ulps = {}) {
  Op op{.name = name,
        .kind = Kind::elementwise,
        .operands = {"x", "y"},
        .infer = infer,
        .ulps = ulps};
  if (rule != nullptr) {
    op.gradient = [rule](const Backward& b) { return rule(b.x(), b.inputs[1], b.y(), b.dy()); };
  }
  return op;
}

/// x^0 does not change with x, nor 0^y with y, though the formulas give NaN there. At 0^0 and at an
/// infinite or negative x, the slope along y is a convention, and a NaN leaves it free.
Values pow_gradient(const Value& x, const Value& y, const Value& z, const Value& dz) {
  const Value is_flat = equal(minimum(abs(z), abs(x) + abs(y)), 0);
  return {select(equal(y, 0), 0, dz * y * pow(x, y - 1)),
          select(is_flat, sqrt(x) * (0 / y) * dz, dz * z * log(x))};
}

}  // namespace

std::vector<Op> binary_ops() {
  return {
      binary("add", number_type, [](auto&, auto&, auto&, auto& dz) { return Values{dz, dz}; }),
      binary("sub", number_type, [](auto&, auto&, auto&, auto& dz) { return Values{dz, -dz}; }),
      binary("mul", number_type,
             [](auto& x, auto& y, auto&, auto& dz) { return Values{dz * y, dz * x}; }),
      binary("div", number_type,
             [](auto&, auto& y, auto& z, auto& dz) { return Values{dz / y, -dz * z / y}; },
             {2.5, 0}),
      binary("pow", float_type, pow_gradient, {16}),
      binary("truncate_mod", number_type,
             [](auto& x, auto& y, auto& z, auto& dz) {
               return Values{dz, dz * call("round", {(z - x) / y})};
             }),
      binary(
          "minimum", any_type,
          [](auto& x, auto& y, auto&, auto& dz) { return call_all("minimum_grad", {x, y, dz}); }),
      binary(
          "maximum", any_type,
          [](auto& x, auto& y, auto&, auto& dz) { return call_all("maximum_grad", {x, y, dz}); }),
      binary("bitwise_and", integer_type),
      binary("bitwise_or", integer_type),
      binary("bitwise_xor", integer_type),
      binary("shift_left", integer_type),
      binary("shift_right", integer_type),
      binary("equal", bool_type),
      binary("not_equal", bool_type),
      binary("less", bool_type),
      binary("less_equal", bool_type),
      binary("greater", bool_type),
      binary("greater_equal", bool_type),
      {.name = "select",
       .kind = Kind::elementwise,
       .operands = {"condition", "x", "y"},
       .infer =
           [](const Types& in, const Attributes&) {
             require(in[0].dtype == DType::boolean, "the condition must be bool");
             return Type{common_dtype(in, 1), common_shape(in)};
           },
       .gradient =
           [](const Backward& b) {
             return Values{{}, select(b.x(), b.dy(), 0), select(b.x(), 0, b.dy())};
           }},
      {.name = "either",
       .kind = Kind::elementwise,
       .operands = {"preferred", "other..."},
       .infer =
           [](const Types& in, const Attributes& a) {
             require(any_type(in, a) == in[0], "the others must broadcast to the preferred value");
             return in[0];
           },
       .gradient = [](const Backward& b) { return Values{b.dy()}; }},
  };
}

}  // namespace opdiff
