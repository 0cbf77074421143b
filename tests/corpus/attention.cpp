// Causal attention, with as many queries as keys or more.

#include <numbers>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

constexpr float hidden = -std::numeric_limits<float>::infinity();
constexpr int tile_of_keys = 32;

float scale_for(const Matrix& q) { return 1 / std::sqrt(static_cast<float>(q.columns)); }

/// FlashAttention's forward pass, with the ways in which it is varied and broken.
struct Flash {
  Rounding weights;
  int splits = 1;  ///< of the keys, which are joined at the end as in flash decoding
  float scale_error = 1;
  int peek = 0;  ///< how far past the diagonal a query sees
  int dropped_keys = 0;
  bool rescales = true;
  Rounding accumulator;
  Rounding normaliser;

  /// The running maximum, in units of log 2, and the sums that are relative to it.
  struct Row {
    float top = hidden;
    float total = 0;
    std::vector<float> sums;
  };

  Row over_keys(std::span<const float> scores, const Matrix& v, float factor, int first,
                int last) const {
    Row row{.sums = std::vector<float>(v.columns)};
    for (; first < last; first += tile_of_keys) {
      const std::span tile = scores.subspan(first, std::min(tile_of_keys, last - first));
      const float top = std::max(row.top, std::ranges::max(tile) * factor);
      const float fade = std::exp2(row.top - top);
      row.top = top;
      row.total *= fade;
      for (float& sum : row.sums) sum *= rescales ? fade : 1;
      for (int j = 0; j < std::ssize(tile); ++j) {
        const float weight = std::exp2((tile[j] * factor) - top);
        row.total = normaliser(row.total + weight);
        const float rounded = weights(weight);
        for (int c = 0; c < v.columns; ++c)
          row.sums[c] = accumulator(row.sums[c] + (rounded * v(first + j, c)));
      }
    }
    return row;
  }

  /// Gives the output and the logsumexp.
  std::pair<Matrix, Matrix> operator()(const Matrix& q, const Matrix& k, const Matrix& v) const {
    const Matrix scores = product(q, transposed(k));
    const float factor = scale_for(q) * scale_error * std::numbers::log2e_v<float>;
    std::pair<Matrix, Matrix> out{{q.rows, v.columns}, {q.rows, 1}};
    for (int i = 0; i < q.rows; ++i) {
      const int keys = std::min(i + 1 + peek, k.rows - dropped_keys);
      std::vector<Row> parts;
      for (int s = 0; s < splits; ++s)
        parts.push_back(
            over_keys(scores.row(i), v, factor, keys * s / splits, keys * (s + 1) / splits));
      const float top = std::ranges::max(parts, {}, &Row::top).top;
      float total = 0;
      for (const Row& part : parts) total += part.total * std::exp2(part.top - top);
      for (const Row& part : parts) {
        const float share = std::exp2(part.top - top) / total;
        for (int c = 0; c < v.columns; ++c) out.first(i, c) += part.sums[c] * share;
      }
      out.second(i, 0) = (top * std::numbers::ln2_v<float>)+std::log(total);
    }
    return out;
  }
};

Matrix eager_weights(const Matrix& q, const Matrix& k, Rounding to) {
  Matrix p = to(times(to(product(q, transposed(k))), scale_for(q)));
  for (int i = 0; i < p.rows; ++i) {
    const std::span row = p.row(i);
    std::ranges::fill(row.subspan(std::min(i + 1, p.columns)), hidden);
    const float top = std::ranges::max(row);
    float total = 0;
    for (float& x : row) total += x = std::exp(x - top);
    for (float& x : row) x = to(x / total);
  }
  return p;
}

Matrix row_dots(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, 1, [&](int i, int) {
    float sum = 0;
    for (int j = 0; j < a.columns; ++j) sum += a(i, j) * b(i, j);
    return sum;
  });
}

std::vector<Matrix> eager_backward(const std::vector<Matrix>& in, Rounding to) {
  const Matrix p = eager_weights(in[0], in[1], to);
  const Matrix dp = to(product(in[3], transposed(in[2])));
  const Matrix average = row_dots(p, dp);
  const Matrix ds =
      to(times(to(tabulate(p.rows, p.columns,
                           [&](int i, int j) { return p(i, j) * (dp(i, j) - average(i, 0)); })),
               scale_for(in[0])));
  return {product(p, in[2]), product(ds, in[1]), product(transposed(ds), in[0]),
          product(transposed(p), in[3])};
}

struct FlashBackward {
  Rounding to;
  int peek = 0;
  int dropped_queries = 0;  ///< from the gradients of the keys and the values
  float share_of_average = 1;
  float error_of_dq = 1;
  Rounding logsumexp;

  std::vector<Matrix> operator()(const std::vector<Matrix>& in) const {
    const auto [unrounded, lse] = Flash{to}(in[0], in[1], in[2]);
    const Matrix y = to(unrounded);
    const float scale = scale_for(in[0]);
    const Matrix scores = product(in[0], transposed(in[1]));
    const Matrix saved = logsumexp(lse);
    const Matrix p = tabulate(scores.rows, scores.columns, [&](int i, int j) {
      return j <= i + peek ? std::exp((scores(i, j) * scale) - saved(i, 0)) : 0;
    });
    const Matrix dp = product(in[3], transposed(in[2]));
    const Matrix average = times(row_dots(in[3], y), share_of_average);
    const Matrix ds = to(tabulate(
        p.rows, p.columns, [&](int i, int j) { return p(i, j) * (dp(i, j) - average(i, 0)); }));
    const auto over_queries = [&](const Matrix& a, const Matrix& b) {
      return accumulate({a.columns, b.columns}, transposed(a), b, 0, a.rows - dropped_queries);
    };
    return {y, times(product(ds, in[1]), scale * error_of_dq),
            times(over_queries(ds, in[0]), scale), over_queries(to(p), in[3])};
  }
};

Problem attention_problem(const char* name, const Setup& setup, int queries, int keys, int width) {
  const Values in{input("q", setup.dtype, {queries, width}), input("k", setup.dtype, {keys, width}),
                  input("v", setup.dtype, {keys, width})};
  return {name,
          Graph(in, {call("attention", in, {{"causal", 1}})}),
          {setup.matrix("q", queries, width), setup.matrix("k", keys, width),
           setup.matrix("v", keys, width)}};
}

}  // namespace

Matrix eager_attention(const Matrix& q, const Matrix& k, const Matrix& v, Rounding to) {
  return product(eager_weights(q, k, to), v);
}

Matrix flash_attention(const Matrix& q, const Matrix& k, const Matrix& v, Rounding to,
                       float scale_error, int peek) {
  return Flash{.weights = to, .scale_error = scale_error, .peek = peek}(q, k, v).first;
}

Problem attention_forward(const Setup& setup) {
  Problem p = setup.is_large ? attention_problem("attention", setup, 8192, 72, 128)
                             : attention_problem("attention", setup, 200, 200, 48);
  const Rounding to{setup.dtype};
  const auto run = [&](const Flash& flash) {
    return std::vector{flash(p.inputs[0], p.inputs[1], p.inputs[2]).first};
  };
  p.honest = {{"eager", {eager_attention(p.inputs[0], p.inputs[1], p.inputs[2], to)}},
              {"flash", run({to})},
              {"flash with f32 weights", run({})},
              {"split keys", run({.weights = to, .splits = 3})}};
  p.faulty = {
      {"a tile is not rescaled", run({.weights = to, .rescales = false})},
      {"the last 8 keys are dropped", run({.weights = to, .dropped_keys = 8})},
      {"the mask is off by one", run({.weights = to, .peek = 1})},
      {"the scale is 5% off", run({.weights = to, .scale_error = 1.05F})},
      {"a 16-bit accumulator", run({.weights = to, .accumulator = too_narrow(setup.dtype)})},
      {"a 16-bit normaliser", run({.weights = to, .normaliser = too_narrow(setup.dtype)})},
      {"fp8 weights", run({{e4m3}})},
      {"the output is 2% off", {times(p.honest[1].outputs[0], 1.02F)}}};
  return p;
}

Problem attention_backward(const Setup& setup) {
  const int queries = setup.is_large ? 4096 : 136;
  const int width = setup.is_large ? 128 : 48;
  Problem p =
      attention_problem("attention backward", setup, queries, setup.is_large ? 72 : 136, width);
  p.graph = with_gradients(p.graph, {0, 1, 2});
  p.inputs.push_back(setup.matrix("dy", queries, width));
  const Rounding to{setup.dtype};
  const auto run = [&](const FlashBackward& flash) { return flash(p.inputs); };
  p.honest = {
      {"eager", eager_backward(p.inputs, to)}, {"flash", run({to})}, {"flash in f32", run({})}};
  p.faulty = {{"the mask is off by one", run({.to = to, .peek = 1})},
              {"the last 8 queries are dropped", run({.to = to, .dropped_queries = 8})},
              {"the row's average is left out", run({.to = to, .share_of_average = 0})},
              {"dq is 3% off", run({.to = to, .error_of_dq = 1.03F})},
              {"a bf16 logsumexp", run({.to = to, .logsumexp = {bf16}})}};
  return p;
}

}  // namespace opdiff::corpus
