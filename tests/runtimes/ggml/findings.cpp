// Each test checks that ggml still gives the wrong value. A comment has the right one.

#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <string>

namespace {

float of(ggml_tensor* (*op)(ggml_context*, ggml_tensor*), float value) {
  if (!std::string(ggml_version()).starts_with("0.12.")) SKIP("the fault is known in 0.12");
  const ggml_context_ptr context(ggml_init({1 << 20, nullptr, false}));
  ggml_tensor* y = op(context.get(), ggml_new_f32(context.get(), value));
  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, y);
  REQUIRE(ggml_graph_compute_with_ctx(context.get(), graph, 1) == GGML_STATUS_SUCCESS);
  return ggml_get_f32_1d(y, 0);
}

TEST_CASE("expm1_near_zero") { CHECK(of(ggml_expm1, 1e-8F) == 0); }                  // 1e-8
TEST_CASE("softplus_of_negative") { CHECK(of(ggml_softplus, -20) == 0); }            // 2.06e-9
TEST_CASE("gelu_table") { CHECK(of(ggml_gelu, 1) == 0.84130859375F); }               // 0.841192
TEST_CASE("gelu_table_negative") { CHECK(of(ggml_gelu, -1) == -0.1588134765625F); }  // -0.158808

TEST_CASE("max_pool_of_minus_infinity") {
  const auto pool = [](ggml_context* c, ggml_tensor* x) {
    return ggml_pool_2d(c, x, GGML_OP_POOL_MAX, 1, 1, 1, 1, 0, 0);
  };
  CHECK(of(pool, -INFINITY) == -FLT_MAX);  // -inf
}

}  // namespace
