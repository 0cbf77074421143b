// The kernels of language models, other than attention and quantised products.

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

/// Turns pairs of the first elements along the last axis, one pair for each angle.
Values rope(const Values& in, const Attributes& a) {
  const Value& x = in[0];
  require(x.rank() > 0 && in[1].rank() > 0, "x and the angles need an axis");
  require_shape(in[2], in[1].shape(), "sin");
  const std::int64_t last = x.rank() - 1;
  const std::int64_t width = index_count(x.shape()[last]);
  const std::int64_t pairs = in[1].shape().back();
  require(pairs > 0 && 2 * pairs <= width, "cos has one element for each pair, so at most {}",
          width / 2);
  const bool interleaved = a.integer("interleaved") != 0;
  Shape angles(width);
  Shape partners = axis_range(0, width);
  std::vector<double> is_first(width);
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const std::int64_t first = interleaved ? 2 * pair : pair;
    const std::int64_t second = first + (interleaved ? 1 : pairs);
    angles[first] = angles[second] = pair;
    std::swap(partners[first], partners[second]);
    is_first[first] = 1;
  }
  const auto for_each = [&](const Value& table) {
    return gather(table, indices({width}, angles), table.rank() - 1);
  };
  const Value sines = for_each(in[2]);
  const Value signed_sines =
      select(constant(Tensor(DType::boolean, {width}, is_first)), -sines, sines);
  const Value y =
      (x * for_each(in[1])) + (gather(x, indices({width}, partners), last) * signed_sines);
  require(y.shape() == x.shape(), "the angles must broadcast to x");
  return {2 * pairs == width ? y : select(iota(width) < 2.0 * static_cast<double>(pairs), y, x)};
}

Values gated_unit(const Values& in, const Attributes& a) {
  const std::vector<std::string> known{"silu", "gelu", "gelu_tanh", "sigmoid", "relu"};
  const std::string& activation = a.text("activation");
  if (std::ranges::count(known, activation) == 0)
    throw unknown_name("activation", activation, known);
  return {call(activation, {in[0]}) * in[1]};
}

Values add_rms_norm(const Values& in, const Attributes& a) {
  require_shape(in[1], in[0].shape(), "the residual");
  const Value total = in[0] + in[1];
  return {call("rms_norm", {total, in[2]}, a), total};
}

/// Each row of x is multiplied by its own expert's weights. A row with no valid expert gives zeros.
Values grouped_matmul(const Values& in, const Attributes&) {
  const auto& [weights, experts, x] = std::tie(in[0], in[1], in[2]);
  require(weights.rank() == 3 && x.rank() == 2, "it takes weights [experts, K, N] and x [rows, K]");
  require(weights.shape()[0] > 0 && weights.shape()[0] <= 1024, "it takes 1 to 1,024 experts");
  require(!is_float(experts.dtype()), "the experts must be integers");
  require_shape(experts, {x.shape()[0]}, "the experts");
  const Value chosen = along(cast(experts, DType::i32), 0, 2);
  Value y = number(0, x);
  for (std::int64_t e = 0; e < weights.shape()[0]; ++e) {
    y = select(equal(chosen, static_cast<double>(e)),
               matmul(x, gather(weights, indices({}, {e}), 0)), y);
  }
  return {y};
}

Values grouped_matmul_gradient(const Backward& b) {
  const auto& [weights, experts, x] = std::tie(b.inputs[0], b.inputs[1], b.inputs[2]);
  const Value is_own = equal(iota(weights.shape()[0], 3), along(cast(experts, DType::i32), 0, 2));
  return {matmul(swap_last(x), select(is_own, b.dy(), 0)),
          {},
          call("grouped_matmul", {swap_last(weights), experts, b.dy()})};
}

}  // namespace

std::vector<Op> language_ops() {
  return {
      {.name = "rope",
       .operands = {"x", "cos", "sin"},
       .attributes = {{"interleaved", 0}},
       .define = rope,
       .in_place = {0}},
      // It is not marked as elementwise, since kernels round the activation to 16 bits on the way.
      {.name = "glu",
       .operands = {"gate", "up"},
       .attributes = {{"activation", "silu"}},
       .define = gated_unit,
       .in_place = {0}},
      {.name = "add_rms_norm",
       .operands = {"x", "residual", "gamma"},
       .attributes = {{"axis", -1}, {"epsilon", 1e-5}},
       .define = add_rms_norm,
       .in_place = {0, 1}},
      {.name = "grouped_matmul",
       .operands = {"weights", "experts", "x"},
       .define = grouped_matmul,
       .gradient = grouped_matmul_gradient,
       .indexes = [](const Shape& weights, const Attributes&) { return weights[0]; }},
  };
}

}  // namespace opdiff
