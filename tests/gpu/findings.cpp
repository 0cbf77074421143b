// Each test states the right value, and checks that the library still gives the wrong one.

#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <array>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#define OK(call) REQUIRE(static_cast<int>(call) == 0)

namespace {

using Four = std::array<int, 4>;

/// Values on the GPU, with a descriptor.
template <class T>
struct Tensor {
  Tensor(const std::vector<T>& values, cudnnDataType_t type, Four sizes, Four strides)
      : count(values.size()) {
    OK(cudaMalloc(&data, count * sizeof(T)));
    OK(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyDefault));
    OK(cudnnCreateTensorDescriptor(&d));
    OK(cudnnSetTensorNdDescriptor(d, type, 4, sizes.data(), strides.data()));
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() {
    cudaFree(data);
    cudnnDestroyTensorDescriptor(d);
  }

  T operator[](std::size_t index) const {
    T value{};
    OK(cudaMemcpy(&value, static_cast<T*>(data) + index, sizeof value, cudaMemcpyDefault));
    return value;
  }

  std::size_t count;
  void* data = nullptr;
  cudnnTensorDescriptor_t d = nullptr;
};

Tensor<float> floats(const std::vector<float>& values, Four sizes = {1, 1, 1, 1},
                     Four strides = {1, 1, 1, 1}) {
  return {values, CUDNN_DATA_FLOAT, sizes, strides};
}

constexpr float one = 1;
constexpr float zero = 0;

void need_gpu() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) SKIP("there is no GPU");
}

/// Catch2 cannot skip from inside a CHECK, so call this first.
cudnnHandle_t cudnn() {
  need_gpu();
  // As the entries of known.json do, they hold for all of version 9.
  if (cudnnGetVersion() / 10000 != 9) SKIP("the fault is known in cuDNN 9");
  static cudnnHandle_t handle = nullptr;
  if (handle == nullptr) OK(cudnnCreate(&handle));
  return handle;
}

template <class T>
T activation(cudnnActivationMode_t mode, T value) {
  cudnnHandle_t handle = cudnn();
  const Tensor<T> x({value}, sizeof(T) == 8 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT, {1, 1, 1, 1},
                    {1, 1, 1, 1});
  const std::array<T, 2> factors{1, 0};
  cudnnActivationDescriptor_t f = nullptr;
  OK(cudnnCreateActivationDescriptor(&f));
  OK(cudnnSetActivationDescriptor(f, mode, CUDNN_PROPAGATE_NAN, 1));
  OK(cudnnActivationForward(handle, f, factors.data(), x.d, x.data, &factors[1], x.d, x.data));
  OK(cudnnDestroyActivationDescriptor(f));
  return x[0];
}

TEST_CASE("cudnn_elu_near_zero") {
  cudnn();
  CHECK(activation(CUDNN_ACTIVATION_ELU, -1e-9F) == 0); /* -1e-9 */
}
TEST_CASE("cudnn_elu_near_zero_f64") {
  cudnn();
  CHECK(activation(CUDNN_ACTIVATION_ELU, -1e-18) == 0); /* -1e-18 */
}
TEST_CASE("cudnn_tanh_negative_zero") {
  cudnn();
  CHECK_FALSE(std::signbit(activation(CUDNN_ACTIVATION_TANH, -0.0F))); /* -0 */
}

TEST_CASE("cudnn_max_pool_of_minus_infinity") {
  cudnnHandle_t handle = cudnn();
  const auto x = floats({-INFINITY, -INFINITY}, {1, 1, 1, 2}, {2, 2, 2, 1});
  const auto y = floats({0});
  cudnnPoolingDescriptor_t f = nullptr;
  OK(cudnnCreatePoolingDescriptor(&f));
  OK(cudnnSetPooling2dDescriptor(f, CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN, 1, 2, 0,
                                 0, 1, 1));
  OK(cudnnPoolingForward(handle, f, &one, x.d, x.data, &zero, y.d, y.data));
  OK(cudnnDestroyPoolingDescriptor(f));
  CHECK(y[0] == -FLT_MAX);  // -inf
}

/// The largest error, in ULPs, of a softmax over 513 numbers in [-4, -2), in a type of 16 bits.
double softmax_error(cudnnDataType_t type, int fraction_bits) {
  cudnnHandle_t handle = cudnn();
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const auto ulp = [&](std::uint16_t bits) {
    return std::ldexp(1, ((bits & 0x7fff) >> fraction_bits) - bias - fraction_bits);
  };
  const auto size = [&](std::uint16_t bits) {
    return ((bits % (1 << fraction_bits)) + (1 << fraction_bits)) * ulp(bits);
  };
  std::vector<std::uint16_t> codes;
  double sum = 0;
  for (int i = 0; i < 513; ++i) {
    codes.push_back(0xc000 + (i * 37 % (1 << fraction_bits)));
    sum += std::exp(-size(codes.back()));
  }
  const Tensor<std::uint16_t> x(codes, type, {1, 513, 1, 1}, {513, 1, 1, 1});
  const Tensor<std::uint16_t> y(codes, type, {1, 513, 1, 1}, {513, 1, 1, 1});
  OK(cudnnSoftmaxForward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &one, x.d,
                         x.data, &zero, y.d, y.data));
  double worst = 0;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    worst = std::max(worst, std::abs(size(y[i]) - (std::exp(-size(codes[i])) / sum)) / ulp(y[i]));
  }
  return worst;
}

// Computed in f32 and rounded once, the error is at most 0.51 ULP.
TEST_CASE("cudnn_softmax_rounds_twice_f16") {
  cudnn();
  CHECK(softmax_error(CUDNN_DATA_HALF, 10) > 0.7);
}
TEST_CASE("cudnn_softmax_rounds_twice_bf16") {
  cudnn();
  CHECK(softmax_error(CUDNN_DATA_BFLOAT16, 7) > 0.7);
}

TEST_CASE("cudnn_softmax_output_strides") {
  cudnnHandle_t handle = cudnn();
  const auto x = floats(std::vector<float>(4), {1, 2, 2, 1}, {4, 2, 1, 1});
  const auto y = floats(std::vector<float>(16, 9), {1, 2, 2, 1}, {8, 4, 2, 1});
  OK(cudnnSoftmaxForward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &one, x.d,
                         x.data, &zero, y.d, y.data));
  CHECK(std::vector{y[0], y[1], y[2], y[3], y[4], y[5], y[6]} !=
        std::vector<float>{0.5, 9, 0.5, 9, 0.5, 9, 0.5});
}

TEST_CASE("cudnn_softmax_backward_output_strides") {
  cudnnHandle_t handle = cudnn();
  const auto y = floats({0.5, 0.5, 0.5, 0.5}, {2, 2, 1, 1}, {2, 1, 1, 1});
  const auto dy = floats({4, 0, 4, 0}, {2, 2, 1, 1}, {2, 1, 1, 1});
  const auto dx = floats(std::vector<float>(16, 9), {2, 2, 1, 1}, {4, 2, 1, 1});
  OK(cudnnSoftmaxBackward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &one, y.d,
                          y.data, dy.d, dy.data, &zero, dx.d, dx.data));
  CHECK(std::vector{dx[0], dx[1], dx[2], dx[3], dx[4], dx[5], dx[6]} !=
        std::vector<float>{1, 9, -1, 9, 1, 9, -1});
}

#if CUDART_VERSION / 10 == 1300
TEST_CASE("nvrtc_product_of_two_calls") {
  need_gpu();
  const char* source = R"(
    __device__ __noinline__ float load(const float* p) { return *p; }
    extern "C" __global__ void run(float* p) { p[2] = fabsf(load(p) * load(p + 1)); })";
  cudaDeviceProp gpu{};
  OK(cudaGetDeviceProperties(&gpu, 0));
  if (gpu.major != 9) SKIP("the fault is known on sm_90");
  const char* option = "--gpu-architecture=sm_90";
  nvrtcProgram program = nullptr;
  std::size_t size = 0;
  OK(nvrtcCreateProgram(&program, source, "k.cu", 0, nullptr, nullptr));
  OK(nvrtcCompileProgram(program, 1, &option));
  OK(nvrtcGetCUBINSize(program, &size));
  std::vector<char> cubin(size);
  OK(nvrtcGetCUBIN(program, cubin.data()));
  OK(nvrtcDestroyProgram(&program));

  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  OK(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cudaLibraryGetKernel(&kernel, library, "run"));
  auto p = floats({-2, 3, 0});
  void* argument = static_cast<void*>(&p.data);
  OK(cudaLaunchKernel(kernel, {1}, {1}, &argument, 0, nullptr));
  CHECK(p[2] == -6);  // 6
  OK(cudaLibraryUnload(library));
}
#endif

}  // namespace
