#include <catch2/catch_test_macros.hpp>
#include <set>

#include "backends/cuda/host/settings.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "tests/backends/planners.hpp"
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
                            cuda::nvrtc_options({}, architecture));
    CHECK(cubin.image.find("run" + std::to_string(count)) != std::string::npos);
  }
  const std::string one = kernels::prelude(kernels::Language::cuda) +
                          kernels::kernel_text(1, "store_f(TENSOR(0), 0, POW(2.f, n[0] * 1.f));");
  CHECK_NOTHROW(cuda::compile_cubin(one, cuda::nvrtc_options({.fast_math = true}, architecture)));
  CHECK_THROWS(cuda::compile_cubin(one + "nonsense", cuda::nvrtc_options({}, architecture)));
}

TEST_CASE("every kernel compiles for sm_80", "[nvrtc][sm_80]") { compile_all(80); }
TEST_CASE("every kernel compiles for sm_90", "[nvrtc][sm_90]") { compile_all(90); }

}  // namespace
}  // namespace opdiff
