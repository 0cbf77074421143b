// Deep graphs, and graphs with jumps, get a conclusive verdict from their inputs alone.

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

void expect_verdicts(const Problem& p) {
  const std::vector<Tensor> inputs = p.input_tensors();
  Expectations expected(p.graph, inputs);
  for (const bool is_faulty : {false, true}) {
    for (const Answer& answer : is_faulty ? p.faulty : p.honest) {
      Result result;
      conclude(judge({p.graph, inputs, p.tensors_of(answer)}, {}, {}, &expected), result);
      INFO(answer.kernel << "\n" << result.message);
      CHECK(result.status == (is_faulty ? Status::fail : Status::pass));
    }
  }
}

TEST_CASE("twelve transformer blocks in f32, and three in bf16") {
  expect_verdicts(transformer({f32, Data::normal, Catch::getSeed()}, 12, 128));
  expect_verdicts(transformer({bf16, Data::normal, Catch::getSeed()}, 3, 128));
}

TEST_CASE("the same at width 768", "[.][whole]") {
  expect_verdicts(transformer({f32, Data::normal, Catch::getSeed()}, 12, 768));
  expect_verdicts(transformer({bf16, Data::normal, Catch::getSeed()}, 3, 768));
}

TEST_CASE("the gradients of a layer, through ReLU and max pooling") {
  const DType dtype = GENERATE(f32, f16, bf16);
  const std::uint64_t seed = Catch::getSeed() + GENERATE(0, 1, 2);
  CAPTURE(to_string(dtype), seed);
  constexpr int rows = 64;
  constexpr int width = 128;
  const Setup setup{dtype, Data::normal, seed};
  const Values in{input("x", dtype, {rows, width}), input("w", dtype, {width, width})};
  const Value image = reshape(relu(matmul(in[0], in[1])), {1, 1, rows, width});
  const Value y = call("max_pool", {image}, {{"kernel", Shape{1, 4}}, {"stride", Shape{1, 4}}});
  const Matrix x = setup.matrix("x", rows, width);
  const Matrix w = setup.matrix("w", width, width, 0.1F);
  const Matrix dy = setup.matrix("dy", rows, width / 4);
  const Problem forward{"", Graph(in, {y}), {x, w}};
  const ExternalOutputs backward = external_gradients(
      {forward.graph, forward.input_tensors(), {}, {"y"}}, {tensor_of(dy, y.type())}, {"x", "w"});

  const Rounding to{dtype};
  const auto gradients = [&](Rounding stored, bool gates, int window) {
    const Matrix h = stored(product(x, w));
    const Matrix dh = tabulate(rows, width, [&](int i, int j) {
      const auto rivals = h.row(i).subspan(j - (j % 4), window);
      const bool wins = &*std::ranges::max_element(rivals) == &h.row(i)[j];
      return wins && (h(i, j) > 0 || !gates) ? dy(i, j / 4) : 0;
    });
    return std::vector{product(dh, transposed(w)), product(transposed(x), dh)};
  };
  expect_verdicts({"gradients",
                   backward.graph,
                   {x, w, dy},
                   {{"eager", gradients(to, true, 4)}, {"fused", gradients({}, true, 4)}},
                   {{"ReLU lets all through", gradients(to, false, 4)},
                    {"the last of each window never wins", gradients(to, true, 3)}}});
}

TEST_CASE("a square that is written as a power has no pole at zero") {
  const Setup setup{f32, Data::normal, Catch::getSeed()};
  const Values in{input("x", f32, {8, 64}), input("w", f32, {64, 64})};
  const Matrix x = setup.matrix("x", 8, 64);
  const Matrix w = setup.matrix("w", 64, 64, 0.125F);
  Value y = in[0];
  Matrix right = x;
  for (int layer = 0; layer < 8; ++layer) {
    // The product is made twice, so each row has a zero with some noise.
    const Value centred = matmul(y, in[1]) - max(matmul(y, in[1]), {-1}, keep_dims);
    y = centred / sqrt(mean(pow(centred, 2), {-1}, keep_dims));
    const Matrix sums = product(right, w);
    right = tabulate(8, 64, [&](int i, int j) {
      const float top = std::ranges::max(sums.row(i));
      float squares = 0;
      for (const float sum : sums.row(i)) squares += (sum - top) * (sum - top);
      return (sums(i, j) - top) / std::sqrt(squares / 64);
    });
  }
  expect_verdicts(
      {"norms", Graph(in, {y}), {x, w}, {{"eager", {right}}}, {{"1% off", {times(right, 1.01F)}}}});
}

TEST_CASE("the argmax of a product") {
  const DType dtype = GENERATE(f32, f16, bf16);
  CAPTURE(to_string(dtype));
  const Setup setup{dtype, Data::normal, Catch::getSeed()};
  const Values in{input("x", dtype, {64, 768}), input("w", dtype, {768, 1000})};
  const Matrix x = setup.matrix("x", 64, 768);
  const Matrix w = setup.matrix("w", 768, 1000, 0.05F);
  const auto winners = [](const Matrix& logits, int columns) {
    return std::vector{tabulate(logits.rows, 1, [&](int i, int) {
      const auto row = logits.row(i).first(columns);
      return std::ranges::max_element(row) - row.begin();
    })};
  };
  expect_verdicts({"argmax",
                   Graph(in, {call("argmax", {matmul(in[0], in[1])}, {{"axis", 1}})}),
                   {x, w},
                   {{"eager", winners(Rounding{dtype}(product(x, w)), 1000)},
                    {"split-K", winners(split_k(x, w, 4), 1000)}},
                   {{"the last tile of columns is dropped", winners(product(x, w), 896)},
                    {"the last tile of terms is dropped",
                     winners(accumulate({64, 1000}, x, w, 0, 704), 1000)}}});
}

}  // namespace
}  // namespace opdiff::corpus
