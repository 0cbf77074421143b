#pragma once

// ONNX's integer arithmetic that opdiff has no op for. It is written in exact primitives, so any
// backend can run it, and only the one right result passes.

#include "opdiff/graph.hpp"

namespace opdiff::onnx_import {

/// As `cast`, but an integer that the dtype does not hold keeps its low bits: 200 in i8 is -56.
Value wrapping_cast(const Value& x, DType dtype);

/// An integer to a whole power of any dtype. A negative power is truncated toward zero.
Value integer_power(const Value& x, const Value& exponent);
/// The same in fewer nodes, for an exponent that is known and not negative.
Value integer_power(const Value& x, std::int64_t exponent);

}  // namespace opdiff::onnx_import
