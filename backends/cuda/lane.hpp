#pragma once

// A stream on a GPU, with its memory, its kernels and its cuBLAS handle.

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "backend/operands.hpp"
#include "backends/cuda/host/settings.hpp"
#include "backends/cuda/library.hpp"

namespace opdiff::cuda {

const Library& driver();

/// Each throws unless the call succeeded.
void check(cudaError_t status, const char* call);
void check(CUresult status, const char* call);
void check(cublasStatus_t status, const char* call);

using Allocation = std::shared_ptr<std::byte>;

struct Built {
  Owned<CUmodule> module;
  CUfunction function = nullptr;
  std::string source;
  std::string log;
};

class Lane {
 public:
  Lane(int gpu, const Settings& settings);

  int gpu() const { return gpu_; }
  const Settings& settings() const { return settings_; }
  /// Such as 90 for sm_90.
  int architecture() const { return architecture_; }
  /// Makes the GPU current, and gives the stream. It does not wait for the default stream.
  cudaStream_t enter() const;

  /// Plain device memory, never managed.
  Allocation allocate(std::size_t bytes) const;
  /// To or from the host, after the stream's work. It is done when it returns.
  void transfer(void* to, const void* from, std::size_t bytes) const;
  const Built& kernel(const std::string& text);
  cublasHandle_t cublas();

 private:
  int gpu_;
  Settings settings_;
  int architecture_ = 0;
  Target target_;
  Owned<cudaStream_t> stream_;
  Allocation anchor_;
  Owned<cublasHandle_t> cublas_;
  std::map<std::string, Built> kernels_;
};

struct DeviceBuffer : NativeBuffer {
  DeviceBuffer(Lane& owner, std::size_t size)
      : lane(&owner), memory(owner.allocate(size)), bytes(size) {}

  void* handle() override { return memory.get(); }
  void* queue() override { return lane->enter(); }

  Lane* lane;
  Allocation memory;
  std::size_t bytes;
};

inline DeviceBuffer& own(Buffer& buffer) { return dynamic_cast<DeviceBuffer&>(buffer); }

/// Work on a lane, which can also be started on bare addresses.
class Work : public Executable {
 public:
  void run(std::span<Buffer* const> buffers) final {
    std::vector<std::byte*> addresses;
    for (Buffer* buffer : buffers) addresses.push_back(own(*buffer).memory.get());
    start(std::move(addresses));
  }
  virtual void start(std::vector<std::byte*> buffers) = 0;
};

using MaybeWork = std::variant<std::unique_ptr<Work>, Declined>;

/// Generated kernels and cuBLAS.
MaybeWork compile_generated(const Program& program, Lane& lane);

}  // namespace opdiff::cuda
