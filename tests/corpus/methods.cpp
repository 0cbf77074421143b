// Honest methods that cost accuracy. Each passes under its named contract, and only there.

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

Matrix matrix_of(int columns, const std::vector<float>& elements) {
  Matrix m(static_cast<int>(elements.size()) / columns, columns);
  m.elements = elements;
  return m;
}

Matrix sandwiched(const Matrix& by, const Matrix& x) {
  return product(product(by, x), transposed(by));
}

/// F(4x4, 3x3), with the transforms of Lavin and Gray. A row of `x` is a channel's plane, and a
/// row of `w` has the nine weights of one pair of channels.
Matrix winograd_convolution(const Matrix& x, const Matrix& w, int side, int channels_used) {
  const Matrix of_data =
      matrix_of(6, {4, 0,  -5, 0, 1, 0, 0, -4, -4, 1,  1, 0, 0, 4, -4, -1, 1, 0,
                    0, -2, -1, 2, 1, 0, 0, 2,  -1, -2, 1, 0, 0, 4, 0,  -5, 0, 1});
  const Matrix of_weights =
      times(matrix_of(3, {6, 0, 0, -4, -4, -4, -4, 4, -4, 1, 2, 4, 1, -2, 4, 0, 0, 24}), 1.0F / 24);
  const Matrix of_sums =
      matrix_of(6, {1, 1, 1, 1, 1, 0, 0, 1, -1, 2, -2, 0, 0, 1, 1, 4, 4, 0, 0, 1, -1, 8, -8, 1});
  const int out = side - 2;
  Matrix y(w.rows / x.rows, out * out);
  for (int tile = 0; tile < out * out / 16; ++tile) {
    const int top = tile / (out / 4) * 4;
    const int left = tile % (out / 4) * 4;
    for (int o = 0; o < y.rows; ++o) {
      Matrix sums(6, 6);
      for (int c = 0; c < channels_used; ++c) {
        const Matrix d = sandwiched(of_data, tabulate(6, 6, [&](int i, int j) {
                                      return x(c, ((top + i) * side) + left + j);
                                    }));
        const Matrix g = sandwiched(of_weights, tabulate(3, 3, [&](int i, int j) {
                                      return w((o * x.rows) + c, (3 * i) + j);
                                    }));
        sums = tabulate(6, 6, [&](int i, int j) { return sums(i, j) + (d(i, j) * g(i, j)); });
      }
      const Matrix patch = sandwiched(of_sums, sums);
      for (int i = 0; i < 16; ++i)
        y(o, ((top + (i / 4)) * out) + left + (i % 4)) = patch.elements[i];
    }
  }
  return y;
}

void expect_winograd_verdicts(int channels) {
  const Data data = GENERATE(Data::normal, Data::constant, Data::sorted, Data::outliers);
  CAPTURE(channels, data);
  constexpr int side = 14;
  const Setup setup{f32, data, Catch::getSeed()};
  const Values in{input("x", f32, {1, channels, side, side}), input("w", f32, {8, channels, 3, 3})};
  const Problem p{"convolution",
                  Graph(in, {call("conv2d", in)}),
                  {setup.matrix("x", channels, side * side),
                   setup.with(Data::normal).matrix("w", 8 * channels, 9)}};
  const auto with = [&](int used) {
    return Answer{"", {winograd_convolution(p.inputs[0], p.inputs[1], side, used)}};
  };
  const Answer whole = with(channels);
  CHECK(p.result(whole, relaxed("winograd")).status == Status::pass);
  CHECK(p.result(with(channels - 1), relaxed("winograd")).status == Status::fail);
  CHECK(p.result({"", {times(whole.outputs[0], 1.001F)}}, relaxed("winograd")).status ==
        Status::fail);
  if (data == Data::normal && channels == 3) CHECK(p.result(whole).status == Status::fail);
}

TEST_CASE("Winograd's convolution passes under its contract, where a fault still fails") {
  expect_winograd_verdicts(GENERATE(3, 32));
}

TEST_CASE("the same with many channels", "[.][whole]") { expect_winograd_verdicts(256); }

TEST_CASE("split-K with 16-bit partial sums passes under the contract for such sums") {
  const DType dtype = GENERATE(f16, bf16);
  const int parts = GENERATE(4, 16, 64);
  const int k = GENERATE(4096, 16384);
  CAPTURE(to_string(dtype), parts, k);
  const Setup setup{dtype, Data::normal, Catch::getSeed()};
  const Problem p = lone_product(setup.matrix("a", 16, k), setup.matrix("b", k, 32), dtype, dtype);
  const Answer split{"", {split_k(p.inputs[0], p.inputs[1], parts, {dtype})}};
  const Contract contract = relaxed(dtype == f16 ? "f16-sums" : "bf16-sums");
  CHECK(p.result(split, contract).status == Status::pass);
  const Result unasked = p.result(split);
  CHECK(unasked.status == Status::fail);
  const Matrix three_quarters = accumulate({16, 32}, p.inputs[0], p.inputs[1], 0, k / 4 * 3);
  // Thousands of roundings to bf16, one after another, could really lose that much.
  CHECK(p.result({"", {three_quarters}}, contract).status ==
        (dtype == f16 ? Status::fail : Status::inconclusive));
}

}  // namespace
}  // namespace opdiff::corpus
