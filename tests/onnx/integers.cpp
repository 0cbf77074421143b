// Imported ops whose integers must stay exact.

#include "tests/onnx/text.hpp"

namespace opdiff {
namespace {

/// The first output's ranges, for a model whose inputs are `x` and perhaps `n`. The model must also
/// pass on the cpu backend.
std::vector<Range> ranges_of(const std::string& text, const std::vector<Tensor>& inputs) {
  const OnnxModel model = Folder().save(text, 19);
  OnnxRequest request;
  for (const Tensor& tensor : inputs)
    request.inputs.emplace(request.inputs.empty() ? "x" : "n", tensor);
  Meddler cpu;
  const Result result = check(trial_of(model, request), TestedBackend(cpu));
  INFO(text << ": " << result.message);
  CHECK(result.status == Status::pass);
  std::vector<Range> ranges;
  const std::vector<Ranges> results =
      evaluate(model.import(request).graph, inputs, {}, Sums::proven);
  for (const Range& range : results[0].elements) ranges.push_back(range);
  return ranges;
}

/// For each element, the one result that passes. NaN if there are more.
Numbers only_results(const std::string& text, const std::vector<Tensor>& inputs) {
  Numbers values;
  for (const Range& range : ranges_of(text, inputs))
    values.push_back(range.is_point() ? range.low : not_a_number);
  return values;
}

Tensor list_of(DType dtype, const Numbers& values) { return {dtype, {std::ssize(values)}, values}; }

TEST_CASE("a cast between integers wraps", "[models]") {
  const auto cast_of = [](const char* from, const char* to, const Numbers& x) {
    return only_results(
        fmt::format("m ({0}[k] x) => ({1}[] y) <{1} like = {{0}}> {{y = CastLike(x, like)}}", from,
                    to),
        {list_of(parse_dtype(from), x)});
  };
  const Numbers x{200, 127, 128, -128, -129, 256, -1, 0x1p31 - 1, -0x1p31};
  for (const char* from : {"int32", "int64"}) {
    CHECK(cast_of(from, "int8", x) == Numbers{-56, 127, -128, -128, 127, 0, -1, -1, 0});
    CHECK(cast_of(from, "uint8", x) == Numbers{200, 127, 128, 128, 127, 0, 255, 255, 0});
  }
  CHECK(cast_of("uint8", "int8", {200, 127}) == Numbers{-56, 127});
  CHECK(cast_of("int8", "uint8", {-56, 127}) == Numbers{200, 127});
  CHECK(cast_of("int64", "int32", {0x1p31, -0x1p31 - 1, 0x1p53 - 1, 7}) ==
        Numbers{-0x1p31, 0x1p31 - 1, -1, 7});
  CHECK(cast_of("int32", "bool", {256, 0}) == Numbers{1, 0});

  Folder f;
  f.save("m (int32[1] x) => (int8[1] y) {y = Cast<to = 3>(x)}");
  f.save("x.npy", DType::i32, {1}, {200});
  for (const double y : {-56, 127}) {
    f.save("y.npy", DType::i8, {1}, {y});
    CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") == (y == -56 ? 0 : 1));
  }
  // The oracle holds this constant as 2^63, so it must not claim to know its low bits.
  f.save(
      "m (int32[1] x) => (int32[1] y) <int64[1] c = {9223372036854775807}>"
      "{t = Cast<to = 6>(c) y = Add(x, t)}");
  f.save("y.npy", DType::i32, {1}, {199});
  CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") != 1);
}

TEST_CASE("an index that is cast to a narrower integer is still filled as one", "[models]") {
  const OnnxModel model = Folder().save(
      "m (int64[50] ids, float[9] t) => (float[] y) {i = Cast<to = 6>(ids) y = Gather(t, i)}");
  CHECK(std::ranges::max(input_of(trial_of(model, {}), 0).values()) == 8);
}

TEST_CASE("an integer's power is exact", "[models]") {
  const auto power_of = [](const char* base, const Numbers& x, const char* exponent,
                           const Numbers& n) {
    return only_results(
        fmt::format("m ({0}[k] x, {1}[j] n) => ({0}[] y) {{y = Pow(x, n)}}", base, exponent),
        {list_of(parse_dtype(base), x), list_of(parse_dtype(exponent), n)});
  };
  for (const char* exponent : {"int64", "int8", "float"}) {
    CHECK(power_of("int64", {3, -3, 2, 0, 0, -1, -1, -1, 2, 1, 1e15}, exponent,
                   {30, 33, 52, 0, 64, 100, 101, -3, -1, -128, 1}) ==
          Numbers{205891132094649, -5559060566555523, 0x1p52, 1, 0, 1, -1, -1, 0, 1, 1e15});
    CHECK(power_of("int64", {3, -1}, exponent, {30}) == Numbers{205891132094649, 1});
    CHECK(power_of("int32", {3, 0}, exponent, {0}) == Numbers{1, 1});
  }
  CHECK(power_of("int32", {-2, 46340}, "int32", {31, 2}) == Numbers{-0x1p31, 2147395600});
  CHECK(power_of("int32", {10, 2}, "float", {0.5, 5}) == Numbers{3, 32});

  Folder f;
  f.save("m (int64[1] x) => (int64[1] y) <int64 n = {30}> {y = Pow(x, n)}");
  f.save("x.npy", DType::i64, {1}, {3});
  for (const int error : {0, 1}) {
    f.save("y.npy", DType::i64, {1}, {205891132094649.0 + error});
    CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") == error);
  }
}

TEST_CASE("a float's exponent is not rounded to f32", "[models]") {
  const std::vector<Range> whole =
      ranges_of("m (float[k] x, int64[k] n) => (float[] y) {y = Pow(x, n)}",
                {list_of(DType::f32, {-1, 3}), list_of(DType::i64, {0x1p24 + 1, 3})});
  CHECK((whole[0].accepts(-1) && !whole[0].accepts(1)));
  CHECK(whole[1].accepts(std::nextafter(27.0F, 28.0F)));  // the bound is still that of f32
  const double n = 120 + 3e-6;
  const Range real = ranges_of("m (float[k] x, double[k] n) => (float[] y) {y = Pow(x, n)}",
                               {list_of(DType::f32, {2}), list_of(DType::f64, {n})})[0];
  CHECK((real.accepts(static_cast<float>(std::exp2(n))) && !real.accepts(0x1p120)));
}

TEST_CASE("an integer reduction that goes through floats has one right result", "[models]") {
  const auto reduced = [](const char* op, const Numbers& x) {
    return only_results(fmt::format("m (int32[k] x) => (int32[] y) {{y = {}(x)}}", op),
                        {list_of(DType::i32, x)});
  };
  CHECK(reduced("ReduceL2", {3, 4}) == Numbers{5});
  CHECK(reduced("ReduceL2", {2, 2, 4}) == Numbers{4});
  CHECK(reduced("ReduceL2", {0}) == Numbers{0});
  CHECK(reduced("ReduceLogSumExp", {100, 1}) == Numbers{100});
}

}  // namespace
}  // namespace opdiff
