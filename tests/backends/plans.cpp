// What is passed to BLAS, cuDNN and the launch calls.

#include <catch2/catch_test_macros.hpp>

#include "backends/cuda/host/settings.hpp"
#include "contract/contracts.hpp"
#include "opdiff/ops.hpp"
#include "tensor/walk.hpp"
#include "tests/backends/planners.hpp"
#include "trial/program.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

using kernels::Gemm;
using kernels::Launch;
using kernels::Matrix;
using kernels::Plan;

Value f32(const Shape& shape) { return input("x", DType::f32, shape); }

Program program(const Values& inputs, const Value& output) {
  const Graph graph(inputs, {output});
  return program_of(place(plain_trial({}, graph, Fill::normal), graph), 0);
}

Layout any_layout(const Shape& shape, Random& random, bool written) {
  const ViewKind& kind = view_kinds()[random.below(view_kinds().size())];
  return (written && !kind.writable ? std::nullopt : kind.make(shape, random))
      .value_or(Layout::dense(shape));
}

/// Where BLAS looks for element (row, column) of op(X).
std::int64_t blas_position(const Matrix& x, std::int64_t batch, std::int64_t row,
                           std::int64_t column) {
  if (x.transposed) std::swap(row, column);
  return x.offset + (batch * x.batch_stride) + row + (column * x.leading);
}

TEST_CASE("BLAS, following its own rules, multiplies just the elements that the views name") {
  Random random(1);
  int planned = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::int64_t count = random.between(1, 3), m = random.between(1, 4),
                       n = random.between(1, 4), k = random.between(1, 4);
    const TensorRef a{DType::f32, any_layout({count, m, k}, random, false), 0};
    const TensorRef b{DType::f32, any_layout({count, k, n}, random, false), 1};
    const TensorRef c{DType::f32, any_layout({count, m, n}, random, true), 2};
    const std::optional<Gemm> g = kernels::plan_gemm(a, b, c);
    if (!g) continue;
    ++planned;
    std::multiset<std::array<std::int64_t, 3>> wanted, done;
    for (std::int64_t i = 0; i < count * m * n * k; ++i) {
      const std::int64_t p = i % k, result = i / k, batch = result / (m * n);
      wanted.insert({a.layout.position((result / n * k) + p),
                     b.layout.position((((batch * k) + p) * n) + (result % n)),
                     c.layout.position(result)});
      const std::int64_t row = result / g->n % g->m, column = result % g->n;
      std::array<std::int64_t, 3> at{0, 0, blas_position(g->c, batch, row, column)};
      at.at(g->a.buffer) = blas_position(g->a, batch, row, p);
      at.at(g->b.buffer) = blas_position(g->b, batch, p, column);
      done.insert(at);
    }
    REQUIRE(done == wanted);
    REQUIRE((g->batch == count && g->k == k && g->m * g->n == m * n && !g->c.transposed));
    REQUIRE(g->a.leading >= (g->a.transposed ? g->k : g->m));
    REQUIRE(g->b.leading >= (g->b.transposed ? g->n : g->k));
    REQUIRE(g->c.leading >= g->m);
  }
  CHECK(planned > 600);
}

TEST_CASE("a reshaped view names the same elements in the same order") {
  Random random(2);
  const std::vector<Shape> shapes{{24}, {2, 12}, {4, 6}, {2, 1, 3, 4}, {6, 4, 1}, {1, 2, 2, 2, 3}};
  int strided = 0;
  for (int round = 0; round < 1000; ++round) {
    const Layout from = any_layout(random.pick(shapes), random, false);
    const std::optional<Layout> to = reshaped(from, random.pick(shapes));
    if (!to) continue;
    strided += !from.is_dense() && from.shape != to->shape ? 1 : 0;
    for (std::int64_t i = 0; i < 24; ++i) REQUIRE(to->position(i) == from.position(i));
  }
  CHECK(strided > 50);
}

TEST_CASE("a chain of elementwise nodes is one launch, within the grid limit at any size") {
  const Value x = f32({1LL << 33});
  const Plan plan = std::get<Plan>(kernels::make_plan(program({x}, tanh(exp(x) + 1) * x), {}));
  REQUIRE(plan.steps.size() == 1);
  CHECK(std::get<Launch>(plan.steps[0]).groups == 65535);
  CHECK(plan.parameters.back() == 1LL << 33);
  CHECK(plan.temporaries.empty());
}

TEST_CASE("a product that BLAS cannot take gets a generated kernel") {
  const Value a = f32({3, 4});
  const Value b = f32({4, 5});
  Program p = program({a, b}, matmul(a, b));
  const auto libraries = [&] {
    return std::get<Plan>(kernels::make_plan(p, {DType::f32})).libraries("BLAS");
  };
  CHECK(libraries() == "BLAS");
  p.inputs[0].layout.strides = {8, 2};
  CHECK(libraries() == "generated kernels");
}

TEST_CASE("cuDNN's softmax gets its axis as the channels, with the view's strides") {
  const Value x = f32({2, 3, 5, 7, 11});
  Program p = program({x}, softmax(x, 2));
  p.inputs[0].layout.strides = {3000, 1000, 100, 11, 1};
  const auto plan = std::get<cuda::CudnnPlan>(cuda::plan_cudnn(p));
  CHECK(plan.tensors[0].sizes == std::vector{6, 5, 77, 1});
  CHECK(plan.tensors[0].strides == std::vector{1000, 100, 1, 1});
  CHECK(plan.tensors[1].strides == std::vector{385, 77, 1, 1});
  for (const Shape& strides : {Shape{4000, 1000, 100, 11, 1}, Shape{3000, 1000, 0, 11, 1},
                               Shape{3000, 1000, -100, 11, 1}}) {
    p.inputs[0].layout.strides = strides;
    CHECK(std::holds_alternative<Declined>(cuda::plan_cudnn(p)));
  }
}

TEST_CASE("cuDNN's convolution gets its window and roles, and declines uneven padding") {
  const Value dy = f32({1, 4, 4, 6});
  const Value w = f32({4, 2, 3, 3});
  const Attributes a{{"image", Shape{7, 10}},
                     {"stride", Shape{2, 1}},
                     {"dilation", Shape{1, 2}},
                     {"padding", Shape{1, 0, 1, 0}}};
  Program p = program({dy, w}, call("conv2d_grad_data", {dy, w}, a));
  p.inputs[1].layout.strides = {18, 1, 6, 2};
  const auto plan = std::get<cuda::CudnnPlan>(cuda::plan_cudnn(p));
  CHECK(plan.roles == std::array<std::size_t, 3>{2, 1, 0});
  CHECK((plan.padding == std::vector{1, 0} && plan.stride == std::vector{2, 1} &&
         plan.dilation == std::vector{1, 2}));
  CHECK(plan.weights_channels_last);
  p.inputs[1].layout.strides = {20, 9, 3, 1};
  CHECK(std::holds_alternative<Declined>(cuda::plan_cudnn(p)));
  const Value uneven = call("conv2d_grad_data", {dy, w}, a.with("padding", Shape{2, 0, 0, 0}));
  CHECK(std::holds_alternative<Declined>(cuda::plan_cudnn(program({dy, w}, uneven))));
}

TEST_CASE("cuDNN's batch normalisation gets parameters of 1xCx1x1, and no tensor past 32 bits") {
  const Value x = f32({8, 5});
  const Value c = f32({5});
  const Graph graph({x, c}, call_all("batch_norm", {x, c, c}));
  const auto plan = std::get<cuda::CudnnPlan>(
      cuda::plan_cudnn(program_of(place(plain_trial({}, graph, Fill::normal), graph), 0)));
  CHECK(plan.tensors[0].sizes == std::vector{8, 5, 1, 1});
  CHECK(plan.tensors[1].sizes == std::vector{1, 5, 1, 1});
  const Value huge = f32({1LL << 31});
  CHECK(std::holds_alternative<Declined>(cuda::plan_cudnn(program({huge}, relu(huge)))));
}

TEST_CASE("a 16-bit convolution asks for tensor cores, unless a tensor is misaligned") {
  const auto asks = [](DType dtype, std::int64_t offset) {
    const Value x = input("x", dtype, {1, 8, 5, 5});
    const Value w = input("w", dtype, {8, 8, 3, 3});
    Program p = program({x, w}, call("conv2d", {x, w}));
    p.inputs[0].layout.offset += offset;
    return std::get<cuda::CudnnPlan>(cuda::plan_cudnn(p)).tensor_cores;
  };
  CHECK((asks(DType::f16, 0) && asks(DType::bf16, 8)));
  CHECK_FALSE((asks(DType::f16, 1) || asks(DType::f32, 0)));
}

TEST_CASE("NVRTC compiles for the GPU, or to PTX for a newer one, and refuses an older one") {
  const auto option = [](int gpu) {
    return cuda::nvrtc_options({}, cuda::target_for(gpu, {75, 80, 90}))[0];
  };
  CHECK(option(80) == "--gpu-architecture=sm_80");
  CHECK(option(120) == "--gpu-architecture=compute_90");
  CHECK(option(88) == "--gpu-architecture=compute_80");
  CHECK_THROWS_AS(option(70), Unavailable);
}

TEST_CASE("a missing part of cuDNN, or a wrong driver, is no mere refusal") {
  for (const int refusal : {3000, 3002, 3003}) CHECK(cuda::is_cudnn_refusal(refusal));
  for (const int fault : {1002, 2000, 3005, 3006, 3008, 3009})
    CHECK_FALSE(cuda::is_cudnn_refusal(fault));
}

TEST_CASE("OpenCL's embedded profile allows larger errors") {
  CHECK(shipped_contract("opencl", {{"profile", "full"}}).ulps_f32.at("exp") == 3);
  CHECK(shipped_contract("opencl", {{"profile", "embedded"}}).ulps_f32.at("exp") == 4);
}

TEST_CASE("alpha and beta are double for f64, and float for all else") {
  CHECK(*static_cast<const double*>(cuda::scaling_factor(DType::f64, true)) == 1);
  CHECK(*static_cast<const float*>(cuda::scaling_factor(DType::f16, true)) == 1);
  CHECK(*static_cast<const float*>(cuda::scaling_factor(DType::f32, false)) == 0);
}

TEST_CASE("TF32 changes the contract only where it is declared") {
  const auto settings = [](const char* tf32) {
    return cuda::Settings::from({0, {{"tf32", tf32}, {"fast_math", "off"}, {"cudnn", "on"}}});
  };
  CHECK_FALSE(settings(shipped_settings("cuda")["tf32"][0].c_str()).tf32);
  CHECK(shipped_contract("cuda", {{"tf32", "on"}}).matmul_bits == 11);
  CHECK(settings("undeclared").tf32);
  CHECK(shipped_contract("cuda", {{"tf32", "undeclared"}}) ==
        shipped_contract("cuda", {{"tf32", "off"}}));
}

}  // namespace
}  // namespace opdiff
