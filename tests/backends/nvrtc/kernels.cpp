#include <cuda.h>

#include <catch2/catch_test_macros.hpp>
#include <regex>
#include <set>

#include "backends/cuda/host/settings.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "opdiff/ops.hpp"
#include "tests/backends/planners.hpp"
#include "tests/runner/run.hpp"
#include "trial/covering.hpp"
#include "trial/program.hpp"

namespace opdiff {
namespace {

/// Of the default level: whole and node by node, with cuDNN and without.
std::set<std::string> every_kernel() {
  std::set<std::string> texts;
  for (const bool cudnn : {false, true}) {
    PlanningBackend backend(cudnn, &texts);
    for (std::size_t c = 0; c < catalogue().all().size(); ++c) {
      for (const Trial& trial : trials_of(catalogue(), c, Level::quick, 1)) {
        const PlacedGraph placed = place(trial, lower(trial, backend, 0).value_or(trial.graph));
        const bool whole =
            !std::holds_alternative<Declined>(backend.compile(program_of(placed, 0)));
        if (whole && trial.graph.nodes().size() == 1) continue;
        for (const Node& node : placed.graph.nodes()) backend.compile(program_of(placed, node, 0));
      }
    }
  }
  return texts;
}

// NVRTC takes long to start, so the kernels go in batches, each under a name of its own.
void compile_all(int architecture) {
  const std::set<std::string> texts = every_kernel();
  REQUIRE(texts.size() > 200);
  std::string source;
  std::size_t count = 0;
  for (const std::string& text : texts) {
    source += "#define run run" + std::to_string(++count) + "\n" + text;
    for (const char* name : {"run", "T", "LOAD", "STORE", "START", "JOIN"})
      source += std::string("#undef ") + name + "\n";
    if (count % 50 != 0 && count != texts.size()) continue;
    const auto cubin =
        cuda::compile_cubin(kernels::prelude(kernels::Language::cuda) + std::exchange(source, ""),
                            cuda::nvrtc_options({}, {architecture}));
    CHECK(cubin.image.find("run" + std::to_string(count)) != std::string::npos);
  }
  const std::string one = kernels::prelude(kernels::Language::cuda) +
                          kernels::kernel_text(1, "store_f(TENSOR(0), 0, POW(2.f, n[0] * 1.f));");
  CHECK_NOTHROW(cuda::compile_cubin(one, cuda::nvrtc_options({.fast_math = true}, {architecture})));
  CHECK_THROWS(cuda::compile_cubin(one + "nonsense", cuda::nvrtc_options({}, {architecture})));
}

/// Whether the machine code takes an absolute value, which its listing writes as |R0|.
bool has_abs(const std::string& source, int architecture) {
  Scratch scratch;
  scratch.write("k.cubin",
                cuda::compile_cubin(source, cuda::nvrtc_options({}, {architecture})).image);
  REQUIRE(scratch.run("'" BUILD "/data/nvdisasm/bin/nvdisasm' k.cubin") == 0);
  return std::regex_search(scratch.output,
                           std::regex(R"(F(ADD|MUL)\S* R\d+, [^;]*\|R\d+(\.reuse)?\|)"));
}

TEST_CASE("NVRTC drops the abs of a product of two calls, and not in our kernels",
          "[nvrtc][sm_80]") {
  if (!std::filesystem::exists(BUILD "/data/nvdisasm")) SKIP("./run tests fetches nvdisasm");
  const Value x = input("x", DType::f32, {64});
  const Value y = input("y", DType::f32, {64});
  const Graph graph({x, y}, {abs(x * y)});
  std::set<std::string> ours;
  PlanningBackend(false, &ours)
      .compile(program_of(place(plain_trial({}, graph, Fill::normal), graph), 0));
  REQUIRE(ours.size() == 1);
  const auto with_loads = [](const std::string& kind) {
    return "__device__ " + kind + R"( float load(const float* p) { return *p; }
        extern "C" __global__ void run(float* p) { p[2] = fabsf(load(p) * load(p + 1)); })";
  };
  for (const int architecture : cuda::nvrtc_architectures()) {
    CAPTURE(architecture);
    CHECK(has_abs(kernels::prelude(kernels::Language::cuda) + *ours.begin(), architecture));
    CHECK(has_abs(with_loads("__forceinline__"), architecture));
    if (architecture == 90 || (architecture >= 75 && CUDA_VERSION / 10 == 1300))
      CHECK_FALSE(has_abs(with_loads("__noinline__"), architecture));
  }
}

TEST_CASE("a GPU that is newer than NVRTC gets PTX", "[nvrtc][sm_80]") {
  const cuda::Target target = cuda::target_for(990, cuda::nvrtc_architectures());
  const std::string source = kernels::prelude(kernels::Language::cuda) +
                             kernels::kernel_text(1, "store_f(TENSOR(0), 0, 1.f);");
  CHECK_THAT(cuda::compile_cubin(source, cuda::nvrtc_options({}, target)).image,
             ContainsSubstring(".entry run"));
}

TEST_CASE("every kernel compiles for sm_80", "[nvrtc][sm_80]") { compile_all(80); }
TEST_CASE("every kernel compiles for sm_90", "[nvrtc][sm_90]") { compile_all(90); }

}  // namespace
}  // namespace opdiff
