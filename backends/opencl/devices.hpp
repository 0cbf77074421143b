#pragma once

// The OpenCL devices that the ICD loader finds, and kernels built for them.

#include <CL/opencl.hpp>
#include <list>
#include <memory>
#include <string>

#include "backends/opencl/binary_cache.hpp"

namespace opdiff::opencl {

/// Throws unless `status` is CL_SUCCESS.
void check(cl_int status, const char* call);

bool is_pocl(const cl::Platform& platform);

/// Of every platform, in the loader's order.
std::vector<cl::Device> all_devices();

struct Built {
  cl::Kernel kernel;
  std::string source;
  std::string log;
};

/// A device with its queue and its kernels.
class Lane {
 public:
  Lane(cl::Context context, const cl::Device& device);

  const cl::Device& device() const { return device_; }
  cl::CommandQueue& queue() { return queue_; }
  cl::Buffer allocate(std::size_t bytes) const;
  /// Cached by its text: the prelude and the options are the same throughout a process.
  std::shared_ptr<Built> kernel(const std::string& text);

 private:
  cl::Program from_source(Built& built) const;
  cl::Program through_cache(Built& built) const;

  cl::Context context_;
  std::optional<BinaryCache> cache_;
  cl::Device device_;
  cl::CommandQueue queue_;
  std::list<std::pair<std::string, std::shared_ptr<Built>>> kernels_;  ///< the last used first
};

}  // namespace opdiff::opencl
