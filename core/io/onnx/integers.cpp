#include "io/onnx/integers.hpp"

#include "graph/idioms.hpp"

namespace opdiff::onnx_import {
namespace {

Value remainder_of(const Value& x, double divisor) {
  return call("truncate_mod", {x, number(divisor, x)});
}

}  // namespace

Value wrapping_cast(const Value& x, DType dtype) {
  const Format& from = format_of(x.dtype());
  const Format& to = format_of(dtype);
  const bool fits = to.lowest <= from.lowest && from.largest <= to.largest;
  if (fits || is_float(x.dtype()) || is_float(dtype) || dtype == DType::boolean || to.bits == 64)
    return cast(x, dtype);
  // Even i64 is cast to itself. That leaves one beyond 2^53, whose low bits the oracle lacks,
  // undefined and not wrong.
  const Value roomy = from.largest > INT32_MAX || to.bits == 32
                          ? call("cast", {x}, {{"dtype", "i64"}})
                          : cast(x, DType::i32);
  const double period = to.largest - to.lowest + 1;
  const Value r = remainder_of(roomy, period);
  return cast(select(r < to.lowest, r + period, select(r > to.largest, r - period, r)), dtype);
}

/// It squares and multiplies from the exponent's highest bit down, so no step overflows unless the
/// result does. Past 63 only 0, 1 and -1 do not overflow, and for those only the last bit counts.
Value integer_power(const Value& x, const Value& exponent) {
  const Value n = is_tiny(exponent.dtype())     ? cast(exponent, DType::i32)
                  : is_signed(exponent.dtype()) ? exponent
                                                : cast(exponent, DType::i64);
  const Value negative = n < 0;
  const Value base = select(negative, 1 / select(negative, x, 1), x);
  const Value size = abs(minimum(maximum(n, -63), 63));
  Value y = select(size >= 32, base, 1);
  for (const double bit : {16, 8, 4, 2})
    y = y * y * select(remainder_of(size, 2 * bit) >= bit, base, 1);
  return y * y * select(equal(remainder_of(n, 2), 0), 1, base);
}

Value integer_power(const Value& x, std::int64_t exponent) {
  if (exponent == 0) return broadcast(number(1, x), x.shape());
  if (exponent == 1) return x;
  const Value root = integer_power(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

}  // namespace opdiff::onnx_import
