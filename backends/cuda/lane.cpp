#include "backends/cuda/lane.hpp"

#include <fmt/format.h>

#include "backends/cuda/nvrtc.hpp"
#include "backends/kernels/source.hpp"

namespace opdiff::cuda {

const Library& driver() {
  static const Library library("libcuda.so.1");
  return library;
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(fmt::format("{} returned {}: {}", call, cudaGetErrorName(status),
                                       cudaGetErrorString(status)));
}

void check(CUresult status, const char* call) {
  if (status == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  OPDIFF_IMPORT(driver(), cuGetErrorName)(status, &name);
  throw std::runtime_error(
      fmt::format("{} returned {}", call, name != nullptr ? name : "an unknown error"));
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format("{} returned {}", call, cublasGetStatusName(status)));
}

Lane::Lane(int gpu, const Settings& settings) : gpu_(gpu), settings_(settings) {
  check(cudaSetDevice(gpu), "cudaSetDevice");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "cudaGetDeviceProperties");
  architecture_ = (10 * properties.major) + properties.minor;
  target_ = target_for(architecture_, nvrtc_architectures());
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_ = {stream, cudaStreamDestroy};
  // It keeps the driver from mapping and unmapping a block for every small trial.
  anchor_ = allocate(1);
}

cudaStream_t Lane::enter() const {
  check(cudaSetDevice(gpu_), "cudaSetDevice");
  return stream_.get();
}

Allocation Lane::allocate(std::size_t bytes) const {
  enter();
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "cudaMalloc");
  return {static_cast<std::byte*>(memory), cudaFree};
}

void Lane::transfer(void* to, const void* from, std::size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, enter()), "cudaMemcpyAsync");
  check(cudaStreamSynchronize(enter()), "cudaStreamSynchronize");
}

const Built& Lane::kernel(const std::string& text) {
  if (const auto known = kernels_.find(text); known != kernels_.end()) return known->second;
  Built built{.source = kernels::prelude(kernels::Language::cuda) + text};
  const Cubin cubin = compile_cubin(built.source, nvrtc_options(settings_, target_));
  built.log = cubin.log;
  enter();
  CUmodule module = nullptr;
  check(OPDIFF_IMPORT(driver(), cuModuleLoadData)(&module, cubin.image.data()), "cuModuleLoadData");
  built.module = {module, OPDIFF_IMPORT(driver(), cuModuleUnload)};
  check(OPDIFF_IMPORT(driver(), cuModuleGetFunction)(&built.function, module, kernels::kernel_name),
        "cuModuleGetFunction");
  return kernels_[text] = std::move(built);
}

cublasHandle_t Lane::cublas() {
  if (cublas_) return cublas_.get();
  cudaStream_t stream = enter();
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "cublasCreate");
  const Owned<cublasHandle_t> owner(handle, cublasDestroy);
  check(cublasSetStream(handle, stream), "cublasSetStream");
  // Without this, a split sum of f16 products may be joined in f16.
  check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
  cublas_ = owner;
  return handle;
}

}  // namespace opdiff::cuda
