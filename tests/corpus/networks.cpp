// Whole graphs, which are judged from their inputs alone.

#include <numbers>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

using Activation = float (*)(float);

float exact_gelu(float x) { return x * (1 + std::erf(x / std::numbers::sqrt2_v<float>)) / 2; }
float exact_silu(float x) { return x / (1 + std::exp(-x)); }
float rectified(float x) { return std::max(x, 0.0F); }

constexpr int tokens = 40;
constexpr int head_width = 32;
/// A block's inputs: two norms, the queries, keys, values and output, and the MLP.
enum Weight : std::uint8_t {
  gamma1,
  beta1,
  gamma2,
  beta2,
  to_q,
  to_k,
  to_v,
  to_out,
  up,
  down,
  weights_per_block
};

Value block_of(const Value& x, std::span<const Value> w) {
  const Value normed = layer_norm(x, w[gamma1], w[beta1])[0];
  const auto heads = [&](Weight which) {
    return transpose(reshape(matmul(normed, w[which]), {tokens, -1, head_width}), {1, 0, 2});
  };
  const Value mixed = call("attention", {heads(to_q), heads(to_k), heads(to_v)}, {{"causal", 1}});
  const Value middle = x + matmul(reshape(transpose(mixed, {1, 0, 2}), x.shape()), w[to_out]);
  return middle + matmul(gelu(matmul(layer_norm(middle, w[gamma2], w[beta2])[0], w[up])), w[down]);
}

struct Block {
  Rounding operands;
  Rounding results;  ///< which a fused kernel keeps in f32
  Activation activation = exact_gelu;
  float scale_error = 1;
  int peek = 0;
  int zero_head = -1;
  float share_of_mlp = 1;
  float share_of_residual = 1;

  Matrix operator()(const Matrix& x, std::span<const Matrix> w) const {
    const auto linear = [&](const Matrix& y, Weight which) {
      return results(product(operands(y), w[which]));
    };
    const Matrix normed = two_pass_layer_norm(x, w[gamma1], w[beta1]);
    const std::array qkv{operands(linear(normed, to_q)), operands(linear(normed, to_k)),
                         operands(linear(normed, to_v))};
    std::vector<Matrix> heads;
    for (int h = 0; h * head_width < x.columns; ++h) {
      const auto part = [&](std::size_t i) {
        return columns_of(qkv[i], h * head_width, head_width);
      };
      heads.push_back(results.dtype != f32 ? eager_attention(part(0), part(1), part(2), results)
                                           : flash_attention(part(0), part(1), part(2), operands,
                                                             scale_error, peek));
    }
    const Matrix mixed = tabulate(x.rows, x.columns, [&](int i, int j) {
      return j / head_width == zero_head ? 0 : heads[j / head_width](i, j % head_width);
    });
    const Matrix middle = results(plus(times(x, share_of_residual), linear(mixed, to_out)));
    const Matrix inner =
        each(linear(two_pass_layer_norm(middle, w[gamma2], w[beta2]), up), activation);
    return operands(plus(middle, times(linear(inner, down), share_of_mlp)));
  }
};

Matrix layer_weights(const Setup& setup, const std::string& name, int rows, int columns) {
  return setup.with(Data::normal)
      .matrix(name, rows, columns, 1 / std::sqrt(static_cast<float>(rows)));
}

}  // namespace

Problem transformer(const Setup& setup, int blocks, int width) {
  Values in{input("x", setup.dtype, {tokens, width})};
  std::vector<Matrix> inputs{setup.matrix("x", tokens, width)};
  const Rounding to{setup.dtype};
  Value y = in[0];
  for (int b = 0; b < blocks; ++b) {
    for (int w = 0; w < weights_per_block; ++w) {
      const std::string name = "w" + std::to_string(inputs.size());
      const int rows = w < to_q ? 1 : w == down ? 4 * width : width;
      const int columns = w == up ? 4 * width : width;
      const float centre = w == gamma1 || w == gamma2 ? 1 : 0;
      const Matrix values = layer_weights(setup, name, rows, columns);
      inputs.push_back(rows > 1 ? values
                                : to(each(values, [=](float v) { return centre + (v / 8); })));
      in.push_back(input(name, setup.dtype, rows > 1 ? Shape{rows, columns} : Shape{columns}));
    }
    y = block_of(y, std::span(in).last(weights_per_block));
  }

  Problem p{"transformer", Graph(in, {y}), inputs};
  const Block fused{to};
  // A fault is in the middle block alone.
  const auto run = [&](const Block& middle, const Block& others) {
    Matrix x = inputs[0];
    for (int b = 0; b < blocks; ++b)
      x = (b == blocks / 2 ? middle : others)(
          x, std::span(inputs).subspan(1 + (b * weights_per_block), weights_per_block));
    return std::vector{x};
  };
  p.honest = {{"eager", run({to, to}, {to, to})}, {"fused", run(fused, fused)}};
  p.faulty = {
      {"no MLP", run({.operands = to, .share_of_mlp = 0}, fused)},
      {"no residual", run({.operands = to, .share_of_residual = 0}, fused)},
      {"ReLU for GELU", run({.operands = to, .activation = rectified}, fused)},
      {"one head is zero", run({.operands = to, .zero_head = 1}, fused)},
      {"the mask is off by one", run({.operands = to, .peek = 1}, fused)},
      {"attention is not scaled",
       run({.operands = to, .scale_error = std::sqrt(static_cast<float>(head_width))}, fused)}};
  return p;
}

Problem gated_units(const Setup& setup) {
  const int rows = setup.is_large ? 8192 : 32;
  const int width = 128;
  const int inner = setup.is_large ? 64 : 344;
  const Values in{
      input("x", setup.dtype, {rows, width}), input("gate", setup.dtype, {width, inner}),
      input("up", setup.dtype, {width, inner}), input("down", setup.dtype, {inner, width})};
  Problem p{"SwiGLU",
            Graph(in, {matmul(call("silu", {matmul(in[0], in[1])}) * matmul(in[0], in[2]), in[3])}),
            {setup.matrix("x", rows, width), layer_weights(setup, "gate", width, inner),
             layer_weights(setup, "up", width, inner), layer_weights(setup, "down", inner, width)}};
  const Matrix gates = product(p.inputs[0], p.inputs[1]);
  const Matrix ups = product(p.inputs[0], p.inputs[2]);
  const Rounding to{setup.dtype};
  const auto run = [&](const auto& unit) {
    return std::vector{product(
        to(tabulate(rows, inner, [&](int i, int j) { return unit(gates(i, j), ups(i, j)); })),
        p.inputs[3])};
  };
  p.honest = {{"eager", run([&](float g, float u) { return to(exact_silu(to(g))) * to(u); })},
              {"fused", run([](float g, float u) { return exact_silu(g) * u; })}};
  p.faulty = {
      {"the halves are swapped", run([](float g, float u) { return exact_silu(u) * g; })},
      {"GELU for SiLU", run([](float g, float u) { return exact_gelu(g) * u; })},
      {"fp8 in between", run([](float g, float u) { return Rounding{e4m3}(exact_silu(g) * u); })},
      {"the output is 2% off", {times(p.honest[1].outputs[0], 1.02F)}}};
  return p;
}

}  // namespace opdiff::corpus
