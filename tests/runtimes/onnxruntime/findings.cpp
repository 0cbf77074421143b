// Each test checks that ONNX Runtime still gives the wrong value. A comment has the right one.

#include <fmt/format.h>
#include <onnx/defs/parser.h>
#include <onnxruntime_cxx_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <csignal>

namespace {

/// The elements of `y`, which `nodes` make from `constants`. Both are in ONNX's text format.
std::vector<double> all(const std::string& constants, const std::string& nodes) {
  if (!Ort::GetVersionString().starts_with("1.24.")) SKIP("the fault is known in 1.24");
  const std::string text = fmt::format(
      R"(<ir_version: 10, opset_import: ["": 21]> m () => (double[] out) <{}> {{ {} out = Cast <to = 11> (y) }})",
      constants, nodes);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  INFO(status.ErrorMessage());
  REQUIRE(status.IsOK());
  const std::string bytes = model.SerializeAsString();
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(1);
  Ort::Session session(env, bytes.data(), bytes.size(), options);
  const char* name = "out";
  const std::vector<Ort::Value> out = session.Run({}, nullptr, nullptr, 0, &name, 1);
  const auto* first = out[0].GetTensorData<double>();
  return {first, first + out[0].GetTensorTypeAndShapeInfo().GetElementCount()};
}

/// On enough copies of `x` to reach vector code.
double of(const std::string& op, double x, const std::string& type = "float") {
  return all(
      fmt::format("{}[1] one = {{{}}}, int64[1] size = {{16}}", type, fmt::format("{:.17e}", x)),
      "x = Expand(one, size) y = " + op + "(x)")[0];
}

double relative(double got, double want) { return std::abs((got / want) - 1); }

TEST_CASE("topk_of_empty") {
  all("float y = {1}", "");
  const int child = fork();
  if (child == 0) {
    std::signal(SIGFPE, SIG_DFL);
    all("float[0, 5] x = {}, int64[1] k = {3}", "y, places = TopK(x, k)");
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGFPE));  // an empty result
}

TEST_CASE("reduction_of_nothing") {
  CHECK(all("float[2, 0] x = {}, int64[0] axes = {}",
            "y = ReduceSum <noop_with_empty_axes = 1, keepdims = 0> (x, axes)")
            .size() == 1);  // 0
}

TEST_CASE("conv_transpose_output_padding") {
  CHECK(all("float[1, 1, 2, 2] x = {1, 2, 3, 4}, float[1, 1, 1, 1] w = {1}",
            "y = ConvTranspose <dilations = [2, 2], output_padding = [0, 1]> (x, w)")[2] ==
        3);  // 0
}

TEST_CASE("layer_norm_cancels") {
  CHECK(!(std::abs(all("float[2] x = {10000, 10001}, float[2] gamma = {1, 1}",
                       "y = LayerNormalization(x, gamma)")[1] -
                   1) < 0.1));  // 0.99998
}

TEST_CASE("where_negative_zero") {
  CHECK(!std::signbit(
      all("bool[1] c = {1}, float[1] zero = {0}", "x = Neg(zero) y = Where(c, x, x)")[0]));
}

double through_e5m2(const std::string& x) {
  return all("float[1] x = {" + x + "}", "y = Cast <to = 19, saturate = 0> (x)")[0];
}

TEST_CASE("cast_e5m2_overflow") { CHECK(std::isnan(through_e5m2("65000"))); }            // inf
TEST_CASE("cast_e5m2_negative_overflow") { CHECK(std::isnan(through_e5m2("-65000"))); }  // -inf

TEST_CASE("cast_fp8_negative_zero") {
  CHECK(all("float[1] zero = {0}",
            "x = Neg(zero) narrow = Cast <to = 17> (x) y = Cast <to = 9> (narrow)")[0] == 1);  // 0
}

TEST_CASE("cast_rounds_twice") {
  CHECK(all("double[1] x = {1.0004882812509095}", "y = Cast <to = 10> (x)")[0] == 1);  // 1.00098
}

TEST_CASE("matmul_empty_sum") {
  // The product takes the memory that the sevens had.
  const std::vector<double> y =
      all("float[1] seven = {7}, int64[3] size = {2, 4, 3}, float[4, 0] a = {}, float[2, 0, 3] "
          "b = {}",
          "sevens = Expand(seven, size) top = ReduceMax(sevens) later = Mul(a, top) y = "
          "MatMul(later, b)");
  CHECK(y != std::vector<double>(24));
}

TEST_CASE("gelu_tanh_f64") {
  CHECK(relative(of(R"(Gelu <approximate = "tanh">)", 1, "double"), 0.84119199060827676) > 1e-9);
}

TEST_CASE("elu_near_zero") { CHECK(of("Elu", -1e-9) == 0); }                    // -1e-9
TEST_CASE("sigmoid_of_negative") { CHECK(of("Sigmoid", -17.8057556) > 5e-8); }  // 1.85e-8
TEST_CASE("sigmoid_f64") { CHECK(of("Sigmoid", -40, "double") == 0); }          // 4.2e-18

TEST_CASE("silu_of_negative") {
  CHECK(all("float[1] x = {-17.7196465}", "s = Sigmoid(x) y = Mul(x, s)")[0] < -1e-6);  // -3.57e-7
}

TEST_CASE("tanh_of_subnormal") {
  CHECK(relative(all("float[1] x = {-7.71737103e-21}, float[1] scale = {1e-20}",
                     "tiny = Mul(x, scale) y = Tanh(tiny)")[0],
                 -7.71737103e-41) > 1e-3);
}

TEST_CASE("mish_of_subnormal") { CHECK(relative(of("Mish", -97.5104752), -4.37310579e-41) > 0.1); }

TEST_CASE("inverse_sines") {
  constexpr float x = 0.576145232F;
  CHECK(std::abs(of("Acos", x) - std::acos(double{x})) > 4 * 0x1p-24);
}

TEST_CASE("log_ulps") {
  constexpr float x = 1.26619184F;
  CHECK(std::abs(of("Log", x) - std::log(double{x})) > 3 * 0x1p-26);
}

TEST_CASE("sin_f64") {
  constexpr double x = 3.1315800286020541;
  CHECK(relative(of("Sin", x, "double"), std::sin(x)) > 1e-14);
}

TEST_CASE("int8_saturation") {
  const double sum =
      all("uint8[1, 4] a = {255, 255, 255, 255}, int8[4, 1] b = {127, 127, 127, 127}",
          "y = MatMulInteger(a, b)")[0];
  if (__builtin_cpu_supports("avx512vnni") || __builtin_cpu_supports("avxvnni") ||
      !__builtin_cpu_supports("avx2"))
    SKIP("it needs AVX2, and no VNNI");
  CHECK(sum == 65534);  // 129540
}

}  // namespace
