// Layer and RMS normalisation.

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

constexpr float usual_epsilon = 1e-5F;

struct Moments {
  float count = 0;
  float mean = 0;
  float squares = 0;  ///< about the mean

  /// Chan's update, which for one more element is Welford's.
  void join(const Moments& other) {
    const float delta = other.mean - mean;
    const float share = other.count / (count + other.count);
    mean += delta * share;
    squares += other.squares + (delta * delta * count * share);
    count += other.count;
  }
};

Moments two_passes(std::span<const float> row, Rounding sums = {}) {
  Moments m{static_cast<float>(row.size())};
  for (const float x : row) m.mean = sums(m.mean + x);
  m.mean /= m.count;
  for (const float x : row) m.squares = sums(m.squares + ((x - m.mean) * (x - m.mean)));
  return m;
}

Moments welford(std::span<const float> row, std::size_t lanes) {
  std::vector<Moments> parts(lanes);
  for (std::size_t j = 0; j < row.size(); ++j) parts[j % lanes].join({1, row[j]});
  Moments all;
  for (const Moments& part : parts) all.join(part);
  return all;
}

using Statistic = std::function<Moments(std::span<const float>)>;

Matrix normalise(const Matrix& x, const Matrix& gamma, const Matrix& beta,
                 const Statistic& statistic, float epsilon = usual_epsilon) {
  Matrix y = x;
  for (int i = 0; i < x.rows; ++i) {
    const Moments m = statistic(x.row(i));
    const float scale = 1 / std::sqrt((m.squares / m.count) + epsilon);
    for (int j = 0; j < x.columns; ++j)
      y(i, j) = ((x(i, j) - m.mean) * scale * gamma(0, j)) + beta(0, j);
  }
  return y;
}

struct RmsNorm {
  Rounding before_weight;
  Rounding sums;
  int lanes = 1;
  int dropped = 0;
  float epsilon = usual_epsilon;
  int shift_of_weights = 0;

  Matrix operator()(const Matrix& x, const Matrix& gamma) const {
    Matrix y = x;
    for (int i = 0; i < x.rows; ++i) {
      std::vector<float> parts(lanes);
      for (int j = 0; j < x.columns - dropped; ++j)
        parts[j % lanes] = sums(parts[j % lanes] + (x(i, j) * x(i, j)));
      float squares = 0;
      for (const float part : parts) squares += part;
      const float scale = 1 / std::sqrt((squares / static_cast<float>(x.columns)) + epsilon);
      for (int j = 0; j < x.columns; ++j)
        y(i, j) = before_weight(x(i, j) * scale) *
                  gamma(0, std::min(j + shift_of_weights, x.columns - 1));
    }
    return y;
  }
};

}  // namespace

Matrix two_pass_layer_norm(const Matrix& x, const Matrix& gamma, const Matrix& beta) {
  return normalise(x, gamma, beta, [](auto row) { return two_passes(row); });
}

Problem layer_norms(const Setup& setup) {
  const int rows = setup.is_large ? 1024 : 24;
  const int width = 1000;
  const Values in{input("x", setup.dtype, {rows, width}), input("gamma", setup.dtype, {width}),
                  input("beta", setup.dtype, {width})};
  const Setup weights = setup.with(Data::normal);
  Problem p{"layer_norm",
            Graph(in, {layer_norm(in[0], in[1], in[2])[0]}),
            {setup.matrix("x", rows, width, 0.1F), weights.matrix("gamma", 1, width),
             weights.matrix("beta", 1, width, 0.1F)}};
  const auto run = [&](const Statistic& statistic, float epsilon = usual_epsilon) {
    return std::vector{normalise(p.inputs[0], p.inputs[1], p.inputs[2], statistic, epsilon)};
  };
  const Statistic plain = [](auto row) { return two_passes(row); };
  p.honest = {{"two passes", run(plain)},
              {"Welford", run([](auto row) { return welford(row, 1); })},
              {"Welford in 32 lanes", run([](auto row) { return welford(row, 32); })}};
  p.faulty = {
      {"16-bit sums", run([&](auto row) { return two_passes(row, too_narrow(setup.dtype)); })},
      {"the tail is dropped",
       run([](auto row) { return two_passes(row.first(row.size() / 64 * 64)); })},
      {"the mean is not taken off", run([](auto row) {
         return Moments{static_cast<float>(row.size()), 0, two_passes(row).squares};
       })},
      {"epsilon is 0.001", run(plain, 1e-3F)},
      {"the output is 2% off", {times(p.honest[0].outputs[0], 1.02F)}},
      {"the output is truncated",
       {truncated(p.honest[0].outputs[0], too_narrow(setup.dtype).dtype)}}};
  return p;
}

Problem rms_norms(const Setup& setup) {
  const int rows = setup.is_large ? 256 : 12;
  const int width = 4000;
  const Values in{input("x", setup.dtype, {rows, width}), input("gamma", setup.dtype, {width})};
  Problem p{
      "rms_norm",
      Graph(in, {call("rms_norm", in)}),
      {setup.matrix("x", rows, width, 0.1F), setup.with(Data::normal).matrix("gamma", 1, width)}};
  const auto run = [&](const RmsNorm& norm) { return std::vector{norm(p.inputs[0], p.inputs[1])}; };
  p.honest = {{"Llama's", run({.before_weight = {setup.dtype}, .lanes = 16})},
              {"fused", run({})},
              {"fused in 32 lanes", run({.lanes = 32})}};
  p.faulty = {{"a 16-bit sum", run({.sums = too_narrow(setup.dtype)})},
              {"the tail is dropped", run({.dropped = width % 256})},
              {"epsilon is 0.001", run({.epsilon = 1e-3F})},
              {"the weights are off by one", run({.shift_of_weights = 1})},
              {"the output is 2% off", {times(p.honest[1].outputs[0], 1.02F)}},
              {"the output is truncated",
               {truncated(p.honest[1].outputs[0], too_narrow(setup.dtype).dtype)}}};
  return p;
}

}  // namespace opdiff::corpus
