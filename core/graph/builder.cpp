// The functions and operators of opdiff/ops.hpp.

#include "opdiff/ops.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

Value as_value(const Operand& operand, const Operand& other) {
  if (operand.value) return operand.value;
  if (!other.value) throw Error("of two operands, one must be a Value: use constant()");
  const Value rounded = constant(operand.number, other.value.dtype());
  const DType dtype = rounded.dtype();
  require(is_float(dtype) || Tensor(dtype, {}, {&operand.number, 1}).at(0) == operand.number,
          "{} is not a value of {}; cast the other operand", operand.number, to_string(dtype));
  return rounded;
}

Value binary(std::string_view op, const Operand& a, const Operand& b) {
  return call(op, {as_value(a, b), as_value(b, a)});
}

Value reduce(std::string_view op, const Value& x, const Shape& axes, bool keep) {
  return call(op, {x}, {{"axes", axes}, {"keep_dims", keep ? 1 : 0}});
}

}  // namespace

Value operator-(const Value& x) { return call("neg", {x}); }
Value operator+(const Operand& a, const Operand& b) { return binary("add", a, b); }
Value operator-(const Operand& a, const Operand& b) { return binary("sub", a, b); }
Value operator*(const Operand& a, const Operand& b) { return binary("mul", a, b); }
Value operator/(const Operand& a, const Operand& b) { return binary("div", a, b); }
Value operator<(const Operand& a, const Operand& b) { return binary("less", a, b); }
Value operator<=(const Operand& a, const Operand& b) { return binary("less_equal", a, b); }
Value operator>(const Operand& a, const Operand& b) { return binary("greater", a, b); }
Value operator>=(const Operand& a, const Operand& b) { return binary("greater_equal", a, b); }
Value equal(const Operand& a, const Operand& b) { return binary("equal", a, b); }
Value not_equal(const Operand& a, const Operand& b) { return binary("not_equal", a, b); }
Value pow(const Operand& a, const Operand& b) { return binary("pow", a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary("minimum", a, b); }
Value maximum(const Operand& a, const Operand& b) { return binary("maximum", a, b); }

Value select(const Value& condition, const Operand& a, const Operand& b) {
  return call("select", {condition, as_value(a, b), as_value(b, a)});
}

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : call("cast", {x}, {{"dtype", std::string(to_string(dtype))}});
}

Value reshape(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : call("reshape", {x}, {{"shape", shape}});
}

Value transpose(const Value& x, const Shape& order) {
  return order == axis_range(0, x.rank()) ? x : call("transpose", {x}, {{"order", order}});
}

Value broadcast(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : call("broadcast", {x}, {{"shape", shape}});
}

Value sum(const Value& x, const Shape& axes, bool keep) { return reduce("sum", x, axes, keep); }
Value max(const Value& x, const Shape& axes, bool keep) { return reduce("max", x, axes, keep); }
Value min(const Value& x, const Shape& axes, bool keep) { return reduce("min", x, axes, keep); }
Value mean(const Value& x, const Shape& axes, bool keep) { return reduce("mean", x, axes, keep); }

}  // namespace opdiff
