// Products as tensor cores give them, at lengths where a proven bound would see nothing.

#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "corpus.hpp"
#include "io/array.hpp"
#include "load/named_graph.hpp"
#include "tensor_cores.hpp"

namespace opdiff::corpus {
namespace {

Problem long_product(DType operands, DType result, int k, bool is_positive) {
  const Setup setup{operands, Data::normal, Catch::getSeed()};
  const auto operand = [&](const char* name, int rows, int columns) {
    return each(setup.matrix(name, rows, columns),
                [=](float x) { return is_positive ? std::abs(x) : x; });
  };
  return lone_product(operand("a", 8, k), operand("b", k, 16), operands, result);
}

Status status_of(const Problem& p, const Matrix& y, const Contract& contract) {
  const Result result = p.result({"", {y}}, contract);
  UNSCOPED_INFO(result.message);
  return result.status;
}

void expect_16_bit_verdicts(int k) {
  const DType dtype = GENERATE(f16, bf16);
  const bool keeps_f32 = GENERATE(false, true);
  const bool is_positive = GENERATE(false, true);
  CAPTURE(to_string(dtype), keeps_f32, k, is_positive);
  const Problem p = long_product(dtype, keeps_f32 ? f32 : dtype, k, is_positive);
  const Matrix& a = p.inputs[0];
  const Matrix& b = p.inputs[1];
  const Matrix zeros(a.rows, b.columns);
  for (const Contract& contract : {Contract{}, shipped_contract("cuda")}) {
    for (const TensorCore& core : {a100, h100})
      CHECK(status_of(p, core.accumulate(zeros, a, b, dtype), contract) == Status::pass);
    CHECK(status_of(p, narrow_product(a, b, {dtype}, 16), contract) == Status::fail);
    CHECK(status_of(p, accumulate(zeros, a, b, 0, k - 64), contract) == Status::fail);
  }
}

TEST_CASE("16-bit tensor cores pass, and a 16-bit accumulator or a dropped tile fails") {
  expect_16_bit_verdicts(GENERATE(256, 1024));
}

TEST_CASE("tensor cores pass where small terms of one sign follow a large one") {
  const int k = GENERATE(1024, 16384);
  const float large = GENERATE(0x1p6F, 0x1p9F, 0x1p12F);
  CAPTURE(k, large);
  Problem p = long_product(bf16, f32, k, true);
  Matrix& a = p.inputs[0];
  Matrix& b = p.inputs[1];
  for (int i = 0; i < a.rows; ++i) a(i, 0) = large;
  for (int j = 0; j < b.columns; ++j) b(0, j) = large;
  const Matrix zeros(a.rows, b.columns);
  for (const TensorCore& core : {v100, a100, h100})
    CHECK(status_of(p, core.accumulate(zeros, a, b, bf16), {}) == Status::pass);
  // After 2^24 a V100 loses every term, as a 16-bit accumulator does.
  if (large < 0x1p12F) CHECK(status_of(p, narrow_product(a, b, {bf16}, 16), {}) == Status::fail);
}

void expect_tf32_verdicts(int k) {
  const bool is_positive = GENERATE(false, true);
  const bool truncates = GENERATE(false, true);
  CAPTURE(k, is_positive, truncates);
  const Problem p = long_product(f32, f32, k, is_positive);
  const auto shortened = [&](float x) {
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + (truncates ? 0 : 0x1000)) &
                                ~0x1fffU);
  };
  const Matrix a = each(p.inputs[0], shortened);
  const Matrix b = each(p.inputs[1], shortened);
  const Matrix zeros(a.rows, b.columns);
  for (const TensorCore& core : {a100_tf32, h100_tf32}) {
    const Matrix y = core.accumulate(zeros, a, b, f32);
    CHECK(status_of(p, y, relaxed("tf32")) == Status::pass);
    CHECK(status_of(p, y, {}) == Status::fail);
  }
  CHECK(status_of(p, accumulate(zeros, a, b, 0, k - 256), relaxed("tf32")) == Status::fail);
}

TEST_CASE("TF32 passes under its contract alone, and a dropped tile fails there too") {
  expect_tf32_verdicts(GENERATE(256, 1024));
}

TEST_CASE("the same for long sums", "[.][whole]") {
  const int k = GENERATE(4096, 16384);
  SECTION("in 16 bits") { expect_16_bit_verdicts(k); }
  SECTION("in TF32") { expect_tf32_verdicts(k); }
}

TEST_CASE("the accumulators of fp8 tensor cores pass under their contract alone") {
  const int k = GENERATE(256, 4096);
  const bool is_positive = GENERATE(false, true);
  CAPTURE(k, is_positive);
  const Problem p = long_product(e4m3, f32, k, is_positive);
  const Matrix& a = p.inputs[0];
  const Matrix& b = p.inputs[1];
  const Matrix zeros(a.rows, b.columns);
  for (const TensorCore& core : {h100_fp8, l40s_fp8}) {
    const Matrix y = core.accumulate(zeros, a, b, e4m3);
    CHECK(status_of(p, y, relaxed("fp8-accumulators")) == Status::pass);
    CHECK(status_of(p, y, {}) == Status::fail);
  }
  CHECK(status_of(p, accumulate(zeros, a, b, 0, k / 2), relaxed("fp8-accumulators")) ==
        Status::fail);
}

// docs/developing.md says where the recordings come from.
TEST_CASE("the simulator gives what real tensor cores gave, bit for bit", "[.recordings]") {
  const char* folder = std::getenv("OPDIFF_RECORDINGS");
  REQUIRE(folder != nullptr);
  int records = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".npz") continue;
    const std::string name = entry.path().stem();
    const std::string gpu = name.substr(0, name.find('-'));
    const std::string type = name.substr(gpu.size() + 1);
    const bool is_hopper = gpu == "H100" || gpu == "B200";
    const DType dtype = type == "tf32" ? f32 : parse_dtype(type);
    const TensorCore core = size_of(dtype) == 1 ? (is_hopper ? h100_fp8 : l40s_fp8)
                            : dtype == f32      ? (is_hopper ? h100_tf32 : a100_tf32)
                            : gpu == "V100"     ? v100
                            : is_hopper         ? h100
                                                : a100;
    const Arrays arrays = open_npz(entry.path());
    const auto floats = [&](const char* member) {
      const std::vector<double> values = arrays.at(member).read(f32).values();
      return std::vector<float>(values.begin(), values.end());
    };
    const std::array x{floats("a"), floats("b"), floats("c"), floats("d")};
    const std::size_t k = x[0].size() / x[3].size();
    int wrong = 0;
    for (std::size_t i = 0; i < x[3].size(); ++i, ++records) {
      const float sum = core.dot(std::span(x[0]).subspan(i * k, k),
                                 std::span(x[1]).subspan(i * k, k), x[2][i], dtype);
      wrong += sum == x[3][i] ? 0 : 1;
    }
    CAPTURE(name);
    CHECK(wrong == 0);
  }
  CHECK(records == 15000);
}

}  // namespace
}  // namespace opdiff::corpus
