// One kernel, and a prepared trial, through the public headers alone.

#include <algorithm>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <future>
#include <opdiff/catch2.hpp>
#include <set>

#ifdef WITH_OPENCL
#include <CL/opencl.hpp>
#endif
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace opdiff {
namespace {

using Catch::Matchers::ContainsSubstring;
using View = const TensorView&;

Value doubled(const Value& x) { return x * 2; }

void double_dense(View x, View y) {
  for (std::int64_t i = 0; i < x.count(); ++i) y.data<float>()[i] = 2 * x.data<float>()[i];
}

float& at(View v, std::int64_t i) {
  return v.data<float>()[Layout{v.shape, v.strides}.position(i)];
}

std::set<std::string> causes_of(const CheckResult& result) {
  std::set<std::string> causes;
  for (const TrialResult& trial : result.trials) causes.insert(trial.cause);
  return causes;
}

TEST_CASE("a kernel gets just the layouts that it takes") {
  Kernel dense("k", doubled, double_dense);
  CHECK_THAT(dense.check(), Passes());
  CHECK(dense.check().count(Status::skip) == 0);
  CHECK_THAT(dense.layouts(Layouts::rows).check(), !Passes());

  std::int64_t least = 0;
  bool aligned = true;
  Kernel strided("k", doubled, [&](View x, View y) {
    least = std::min(least, std::ranges::min(x.strides));
    aligned = aligned && reinterpret_cast<std::uintptr_t>(x.data<float>()) % 64 == 0;
    for (std::int64_t i = 0; i < x.count(); ++i) at(y, i) = 2 * at(x, i);
  });
  strided.shapes({{{8, 33}}, {{2, 3, 5, 7}}});
  std::size_t trials = 0;
  for (const Layouts layouts :
       {Layouts::aligned, Layouts::dense, Layouts::rows, Layouts::positive, Layouts::any}) {
    const CheckResult result = strided.layouts(layouts).check();
    CHECK_THAT(result, Passes());
    CHECK(result.trials.size() > std::exchange(trials, result.trials.size()));
    CHECK(aligned == (layouts == Layouts::aligned));
    CHECK((least < 0) == (layouts == Layouts::any));
  }
}

TEST_CASE("a kernel's memory is guarded") {
  const auto causes = [](auto spoil) {
    return causes_of(Kernel("k", doubled, [&](View x, View y) {
                       double_dense(x, y);
                       spoil(x.data<float>(), y.data<float>(), x.count());
                     }).check({.filter = "*/8x33/normal/dense"}));
  };
  using Causes = std::set<std::string>;
  CHECK(causes([](float*, float* y, auto n) { y[n] = 0; }) == Causes{"write out of bounds"});
  CHECK(causes([](float* x, float*, auto) { x[0] = 0; }) == Causes{"input changed"});
  CHECK(causes([](float* x, float* y, auto n) { y[0] += 0 * x[n]; }) == Causes{"poison read"});
  CHECK(causes([](float*, float*, auto) { throw Error("no"); }) == Causes{"error"});
}

TEST_CASE("a kernel gets the dtypes that it names, and runs in place only if it says so") {
  std::set<DType> met;
  bool in_place = false;
  Kernel kernel(
      "k", [](const Value& x) { return -x; },
      [&](View x, View y) {
        met.insert(x.dtype);
        in_place = in_place || x.buffer == y.buffer;
        for (std::int64_t i = 0; i < x.count(); ++i)
          y.data<std::uint16_t>()[i] = x.data<std::uint16_t>()[i] ^ 0x8000U;
      });
  CHECK_THAT(kernel.dtypes({DType::bf16, DType::f16}).check(), Passes());
  CHECK(met == std::set{DType::bf16, DType::f16});
  CHECK(!in_place);
  CHECK_THAT(kernel.in_place().check(), Passes());
  CHECK(in_place);
  CHECK_THAT(kernel.dtypes({DType::f32}).check().trials[0].message, ContainsSubstring("2 bytes"));
}

TEST_CASE("a kernel that names its fills gets no others") {
  Kernel kernel("k", [](const Value& x) { return abs(x * 2); }, double_dense);
  CHECK_THAT(kernel.check(), !Passes());
  CHECK_THAT(kernel.fills({Fill::positive, Fill::uniform(0, 9)}).check(), Passes());
  CHECK_THROWS_WITH(kernel.pin(1, Fill::ones).check(), ContainsSubstring("no input 1"));
}

TEST_CASE("a backward pass gets its tensors in order, and is judged") {
  const auto with_factor = [](float factor) {
    const auto forward = [](View a, View b, View y) {
      for (std::int64_t i = 0; i < y.count(); ++i) at(y, i) = (at(a, i) * at(b, i)) + 1;
    };
    const auto backward = [=](View a, View b, View, View dy, View da, View db) {
      for (std::int64_t i = 0; i < dy.count(); ++i) {
        at(da, i) = at(dy, i) * at(b, i);
        at(db, i) = at(dy, i) * at(a, i) * factor;
      }
    };
    Kernel kernel("k", [](const Value& a, const Value& b) { return (a * b) + 1; }, forward);
    return kernel.backward(backward).layouts(Layouts::any).check({.tags = {"grad"}});
  };
  CHECK_THAT(with_factor(1), Passes());
  CHECK_THAT(with_factor(1.00001F), !Passes());
}

void multiply(const float* a, const float* b, float* c, std::int64_t m, std::int64_t k,
              std::int64_t n, std::int64_t skipped = 0) {
  for (std::int64_t i = 0; i < m * n; ++i) {
    c[i] = 0;
    for (std::int64_t j = skipped; j < k; ++j) c[i] += a[(i / n * k) + j] * b[(j * n) + (i % n)];
  }
}

TEST_CASE("a kernel of a known op gets that op's shapes, at one rank") {
  const Kernel kernel("k", matmul, [](View a, View b, View c) {
    if (a.shape.size() + b.shape.size() != 4) throw Error("it takes matrices");
    multiply(a.data<float>(), b.data<float>(), c.data<float>(), a.rows(), b.rows(), b.columns());
  });
  CHECK_THAT(kernel.check({.filter = "*/17x33,33x19/*"}), Passes());
  CHECK_THAT(kernel.check({.filter = "*/normal/dense"}), Passes());
}

TEST_CASE("parts that do not fit are refused") {
  CHECK_THROWS_WITH(Kernel("k", doubled, [](View) {}).check(), ContainsSubstring("should take 2"));
  CHECK_THROWS_WITH(Kernel("k", doubled, double_dense).backward(double_dense).check(),
                    ContainsSubstring("should take 4"));
  const auto chain = [](const Value& a, const Value& b) { return relu(matmul(a, b)); };
  CHECK_THROWS_WITH(Kernel("k", chain, [](View, View, View) {}).check(),
                    ContainsSubstring("needs shapes()"));
  CHECK_THROWS_WITH(Kernel("k", doubled, double_dense).on("cudo").check(),
                    ContainsSubstring("cuda"));
}

#ifdef WITH_OPENCL
TEST_CASE("a kernel on OpenCL buffers") {
  const auto with_source = [](const std::string& source) {
    cl::Kernel twice;
    const auto launch = [&](const TensorView& x, const TensorView& y) {
      const cl::CommandQueue queue(static_cast<cl_command_queue>(x.queue), true);
      if (twice() == nullptr) {
        const cl::Program program(queue.getInfo<CL_QUEUE_CONTEXT>(), source);
        program.build();
        twice = {program, "twice"};
      }
      twice.setArg(0, cl::Buffer(static_cast<cl_mem>(x.buffer), true));
      twice.setArg(1, cl_long{x.offset});
      twice.setArg(2, cl::Buffer(static_cast<cl_mem>(y.buffer), true));
      twice.setArg(3, cl_long{y.offset});
      if (x.count() > 0) queue.enqueueNDRangeKernel(twice, cl::NullRange, x.count(), 1);
    };
    return Kernel("twice", doubled, launch).on("opencl").check();
  };
  const std::string start =
      "kernel void twice(global float* x, long i, global float* y, long j) {"
      "  i += get_global_id(0); j += get_global_id(0);";
  CHECK_THAT(with_source(start + "y[j] = 2 * x[i]; }"), Passes());
  CHECK(causes_of(with_source(start + "y[j + 1] = 2 * x[i]; }")).contains("write out of bounds"));
}
#endif

#ifdef WITH_CUDA
TEST_CASE("a kernel on CUDA buffers") {
  const auto copy = [](View x, View y) {
    cudaMemcpyAsync(y.data<float>(), x.data<float>(), x.count() * sizeof(float),
                    cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(x.queue));
  };
  report_to_catch2(Kernel("copy", [](const Value& x) { return x; }, copy).on("cuda").check());
}
#endif

const float* floats_of(const Tensor& tensor) {
  return reinterpret_cast<const float*>(tensor.storage().data());
}

TEST_CASE("a prepared trial judges candidates from many threads") {
  const Value a = input("a", DType::f32, {17, 257});
  const Value b = input("b", DType::f32, {257, 19});
  const PreparedTrial trial(Graph({a, b}, {matmul(a, b)}), Fill::normal);
  const auto& arguments = trial.arguments();  // a, b, and then the output

  const auto try_candidate = [&](std::int64_t candidate) {
    const float* poison = floats_of(arguments[2].values);
    std::vector<float> c(poison, poison + element_count(arguments[2].values.shape()));
    multiply(floats_of(arguments[0].values), floats_of(arguments[1].values), c.data(), 17, 257, 19,
             candidate % 2);
    return trial.judge({c});
  };
  std::vector<std::future<TrialResult>> results;
  for (int i = 0; i < 16; ++i) results.push_back(std::async(std::launch::async, try_candidate, i));
  for (int i = 0; i < 16; ++i) CHECK(results[i].get().cause == (i % 2 ? "beyond the bound" : ""));

  CHECK((arguments[1].name == "b" && !arguments[1].is_output && arguments[2].is_output));
  CHECK(trial.judge({arguments[2].values}).cause == "unwritten output");
  const PreparedTrial::Expected want = trial.expected(0);
  CHECK((want.low.at(5) < want.value.at(5) && want.value.at(5) < want.high.at(5)));
  CHECK_THAT(trial.judge({Tensor(DType::f32, {17, 19}, want.value.values())}), Passes());
  CHECK_THROWS_WITH(trial.judge({want.value}), ContainsSubstring("1292 bytes"));
  CHECK_THROWS_WITH(trial.judge({}), ContainsSubstring("1 outputs"));
}

TEST_CASE("a prepared trial has all of the judge") {
  SECTION("an honest sum that needs the rehearsal passes") {
    const std::vector<float> terms(65'537, 0.1F);
    std::vector<float> total{0};
    for (const float term : terms) total[0] += term;
    const Value x = input("x", DType::f32, {65'537});
    const PreparedTrial trial(Graph({x}, {sum(x, {0})}), {terms});
    REQUIRE(total[0] > trial.expected(0).high.at(0));
    CHECK_THAT(trial.judge({total}), Passes());
  }
  SECTION("the shares of a tie must add up") {
    using Floats = std::vector<float>;
    const Value x = input("x", DType::f32, {2});
    const PreparedTrial trial(with_gradients(Graph({x}, {max(x, {0})}), {0}),
                              {Floats{3, 3}, Floats{1}});
    CHECK_THAT(trial.judge({Floats{3}, Floats{0.25, 0.75}}), Passes());
    CHECK(trial.judge({Floats{3}, Floats{1, 1}}).cause == "gradient does not add up");
  }
  SECTION("a check that cannot fail does not pass") {
    const Value x = input("x", DType::f32, {1});
    const std::vector<float> small{0.125};
    const PreparedTrial trial(Graph({x}, {doubled(x)}), {small}, {.absolute_step = 1});
    CHECK(trial.judge({small}).status == Status::inconclusive);
    CHECK_THAT(trial.judge({small}), !Passes());
  }
}

TEST_CASE("the matcher explains a wrong output") {
  const Value x = input("x", DType::f32, {2});
  const std::array<float, 2> values{1, 2};
  const IsResultOf matcher(Graph({x}, {doubled(x)}), {values});
  CHECK(!matcher.match(std::array<float, 2>{2, 5}));
  CHECK_THAT(matcher.describe(), ContainsSubstring("1 of 2 elements are beyond their bound"));
}

}  // namespace
}  // namespace opdiff
