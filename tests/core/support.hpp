#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "graph/op.hpp"
#include "judge/judge.hpp"
#include "opdiff/fill.hpp"
#include "opdiff/ops.hpp"
#include "oracle/oracle.hpp"
#include "tensor/random.hpp"

namespace opdiff {

inline bool takes_floats(const Op& op) {
  return !op.name.starts_with("bitwise_") && !op.name.starts_with("shift_");
}

using Catch::Matchers::ContainsSubstring;
using Numbers = std::vector<double>;
using Tensors = std::vector<Tensor>;
using enum DType;

inline Tensor row(DType dtype, const Numbers& values) {
  return {dtype, {std::ssize(values)}, values};
}

inline Values inputs_like(const Tensors& tensors) {
  Values inputs;
  for (const Tensor& x : tensors) inputs.push_back(input("x", x.dtype(), x.shape()));
  return inputs;
}

inline Graph node_graph(std::string_view op, const Tensors& operands, const Attributes& a = {}) {
  const Values inputs = inputs_like(operands);
  return {inputs, call_all(op, inputs, a)};
}

inline Numbers right_values(const Ranges& ranges) {
  Numbers values;
  for (const Range& range : ranges.elements) values.push_back(range.value);
  return values;
}

inline Verdict judged(const Graph& graph, const Tensors& in, const Tensors& out,
                      const Contract& contract = {}) {
  return judge({graph, in, out}, contract);
}

inline bool identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace opdiff
