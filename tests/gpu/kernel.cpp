// A user's kernel on CUDA buffers.

#include <cuda_runtime_api.h>

#include <opdiff/catch2.hpp>

namespace opdiff {
namespace {

CheckResult copy_all_but(std::int64_t left_out) {
  Kernel kernel(
      "copy", [](const Value& x) { return call("reshape", {x}, {{"shape", x.shape()}}); },
      [=](const TensorView& x, const TensorView& y) {
        const std::size_t bytes = std::max<std::int64_t>(x.count() - left_out, 0) * sizeof(float);
        REQUIRE(cudaMemcpyAsync(y.data<float>(), x.data<float>(), bytes, cudaMemcpyDefault,
                                static_cast<cudaStream_t>(y.queue)) == cudaSuccess);
      });
  return kernel.on("cuda").check();
}

TEST_CASE("a copy on the GPU passes, and fails if it stops short") {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) SKIP("there is no GPU");
  CHECK_THAT(copy_all_but(0), Passes());
  CHECK(copy_all_but(1).count(Status::fail) > 0);
}

}  // namespace
}  // namespace opdiff
