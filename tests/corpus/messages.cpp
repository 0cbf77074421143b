// What a failure says: it describes the errors, and suggests a contract only where they look like
// that contract's own.

#include <fmt/format.h>

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a failure says where the errors lie, and which way they go") {
  const Setup setup{f32, Data::normal, Catch::getSeed()};
  const Problem p = lone_product(setup.matrix("a", 256, 64), setup.matrix("b", 64, 32), f32, f32);
  const Matrix right = product(p.inputs[0], p.inputs[1]);
  const auto message = [&](const std::function<float(int, int, float)>& spoil) {
    const Result result =
        p.result({"", {tabulate(256, 32, [&](int i, int j) { return spoil(i, j, right(i, j)); })}});
    CHECK(result.status == Status::fail);
    CHECK_THAT(result.message, !ContainsSubstring("--contract"));
    CHECK(result.message.size() < 600);
    return result.message;
  };
  CHECK_THAT(message([](int i, int, float y) { return i / 64 == 1 ? y + 0.01F : y; }),
             ContainsSubstring("only rows 64 to 127"));
  CHECK_THAT(message([](int, int j, float y) { return j > 28 ? 0 : y; }),
             ContainsSubstring("only the last 3 columns") && ContainsSubstring("all zero"));
  CHECK_THAT(message([](int, int, float y) { return 1.03F * y; }),
             ContainsSubstring("got is 1.03 times want"));
  CHECK_THAT(message([](int, int, float y) { return std::trunc(y * 64) / 64; }),
             ContainsSubstring("biased toward zero"));
  CHECK_THAT(message([](int i, int j, float y) { return i == 9 && j == 7 ? y + 0.002F : y; }),
             ContainsSubstring("1 of 8192 elements"));
}

TEST_CASE("the whole output can be wrong where each element could be honest") {
  const Problem p = weight_only_products({bf16, Data::normal, Catch::getSeed()});
  const Result result = p.result({"", {times(p.honest[0].outputs[0], 1.004F)}});
  CHECK(result.status == Status::fail);
  CHECK_THAT(result.message, ContainsSubstring("could be honest, but not the whole"));
}

TEST_CASE("quantised activations are suggested, but not for wrong weights with as much noise") {
  const Problem p = weight_only_products({f32, Data::normal, Catch::getSeed()});
  const Answer& clamped = *std::ranges::find(p.faulty, "-8 is read as -7", &Answer::kernel);
  CHECK_THAT(p.result(clamped).message, !ContainsSubstring("--contract"));

  Matrix x = p.inputs[0];
  for (auto group = x.elements.begin(); group != x.elements.end(); group += 32) {
    const auto [least, most] = std::ranges::minmax(std::span(group, 32));
    const float scale = std::max(-least, most) / 127;
    for (float& value : std::span(group, 32)) value = std::round(value / scale) * scale;
  }
  const Matrix weights =
      tabulate(4096, 64, [&](int i, int j) { return p.inputs[1](i, j) * p.inputs[2](i / 128, j); });
  CHECK_THAT(p.result({"", {product(x, weights)}}).message, ContainsSubstring("q8-activations"));
}

TEST_CASE("a contract is suggested for the faults that are a loss of precision", "[.][whole]") {
  const std::array<std::string, 6> losses{"16-bit", "bf16", "truncated", "shorter", "fp8", "crude"};
  int caught = 0;
  int suggested = 0;
  int misled = 0;
  for (const auto make : {attention_forward, layer_norms, rms_norms, linear_layers,
                          weight_only_products, scans, softmaxes, log_softmaxes, gated_units}) {
    for (const DType dtype : {f32, f16, bf16}) {
      const Problem p = make({dtype, Data::normal, Catch::getSeed()});
      for (const Answer& answer : p.faulty) {
        const Result result = p.result(answer);
        caught += result.status == Status::fail ? 1 : 0;
        if (result.message.find("--contract") == std::string::npos) continue;
        ++suggested;
        const auto names_it = [&](const std::string& word) {
          return answer.kernel.find(word) != std::string::npos;
        };
        if (std::ranges::any_of(losses, names_it)) continue;
        ++misled;
        fmt::print("misled: {}, {}: {}\n", p.name, to_string(dtype), answer.kernel);
      }
    }
  }
  fmt::print("{} faults are caught, and {} of them are told a contract\n", caught, suggested);
  CHECK(suggested > 10);
  // A bug can have the very errors of a narrow accumulator.
  CHECK(misled <= caught / 100);
}

}  // namespace
}  // namespace opdiff::corpus
