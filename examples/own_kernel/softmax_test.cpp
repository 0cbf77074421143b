#include "softmax.hpp"

#include <opdiff/catch2.hpp>

using namespace opdiff;

TEST_CASE("softmax_rows computes a softmax") {
  const Kernel kernel(
      "softmax_rows", [](const Value& x) { return softmax(x, -1); },
      [](const TensorView& x, const TensorView& y) {
        softmax_rows(x.data<float>(), y.data<float>(), x.rows(), x.columns());
      });
  CHECK_THAT(kernel.check(), Passes());
}

TEST_CASE("it takes padded rows, works in place, and has a gradient") {
  using View = const TensorView&;
  const auto row = [](View v, std::int64_t i) { return v.data<float>() + (i * v.row_stride()); };
  const auto forward = [&](View x, View y) {
    for (std::int64_t i = 0; i < x.rows(); ++i) softmax_rows(row(x, i), row(y, i), 1, x.columns());
  };
  const auto backward = [&](View x, View y, View dy, View dx) {
    for (std::int64_t i = 0; i < x.rows(); ++i)
      softmax_rows_backward(row(y, i), row(dy, i), row(dx, i), 1, x.columns());
  };
  Kernel kernel("softmax_rows", [](const Value& x) { return softmax(x, -1); }, forward);
  kernel.backward(backward).layouts(Layouts::rows).in_place();
  CHECK_THAT(kernel.check({.seed = Catch::getSeed()}), Passes());
}

TEST_CASE("a test that has its own data") {
  const std::vector<float> x{1, 2, 3, 4, 5};
  std::vector<float> y(x.size());
  softmax_rows(x.data(), y.data(), 1, 5);

  const Value in = input("x", DType::f32, {1, 5});
  CHECK_THAT(y, IsResultOf(Graph({in}, {softmax(in, -1)}), {x}));
}
