#include "backends/opencl/devices.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "backends/kernels/source.hpp"

namespace opdiff::opencl {

void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw std::runtime_error(fmt::format("{} returned {}", call, status));
}

std::vector<cl::Device> all_devices() {
  // Two PoCL devices give a machine with one CPU something to cross.
  setenv("POCL_DEVICES", "cpu cpu", 0);
  std::vector<cl::Platform> platforms;
  std::vector<cl::Device> all;
  if (cl::Platform::get(&platforms) != CL_SUCCESS) return all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    if (platform.getDevices(CL_DEVICE_TYPE_ALL, &devices) != CL_SUCCESS) continue;
    all.insert(all.end(), devices.begin(), devices.end());
  }
  return all;
}

Lane::Lane(cl::Context context, const cl::Device& device)
    : context_(std::move(context)), device_(device) {
  cl_int status = CL_SUCCESS;
  queue_ = cl::CommandQueue(context_, device, 0, &status);
  check(status, "clCreateCommandQueue");
}

cl::Buffer Lane::allocate(std::size_t bytes) const {
  cl_int status = CL_SUCCESS;
  cl::Buffer buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  check(status, "clCreateBuffer");
  return buffer;
}

Built& Lane::kernel(const std::string& text) {
  if (const auto known = kernels_.find(text); known != kernels_.end()) return known->second;
  Built built{.source = kernels::prelude(kernels::Language::opencl) + text};
  cl_int status = CL_SUCCESS;
  const cl::Program program(context_, built.source, false, &status);
  check(status, "clCreateProgramWithSource");
  status = program.build({device_}, "-w");
  built.log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_);
  if (status != CL_SUCCESS) {
    throw std::runtime_error(
        fmt::format("clBuildProgram returned {}:\n{}\n{}", status, built.log, text));
  }
  built.kernel = cl::Kernel(program, kernels::kernel_name, &status);
  check(status, "clCreateKernel");
  return kernels_[text] = std::move(built);
}

}  // namespace opdiff::opencl
