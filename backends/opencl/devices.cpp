#include "backends/opencl/devices.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backend/pool.hpp"
#include "backends/kernels/source.hpp"
#include "opdiff/backend.hpp"

namespace opdiff::opencl {

namespace {

namespace fs = std::filesystem;

constexpr const char* build_options = "-w";

bool can_write(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return !error && access(folder.c_str(), W_OK) == 0;
}

/// Where PoCL builds its kernels, even with its cache turned off.
fs::path pocl_folder() {
  const auto variable = [](const char* name) {
    const char* text = std::getenv(name);
    return fs::path(text != nullptr ? text : "");
  };
  if (fs::path own = variable("POCL_CACHE_DIR"); !own.empty()) return own;
  fs::path base = variable("XDG_CACHE_HOME");
  if (base.empty()) base = variable("HOME").empty() ? "/tmp" : variable("HOME") / ".cache";
  return base / "pocl" / (variable("POCL_KERNEL_CACHE") == "0" ? "uncached" : "kcache");
}

/// PoCL has no devices unless it can write a folder. Gives why it has none, if that is so.
std::string provide_pocl_folder() {
  const fs::path usual = pocl_folder();
  if (can_write(usual)) return "";
  std::error_code none;
  const fs::path spare = fs::temp_directory_path(none) / fmt::format("opdiff-pocl-{}", geteuid());
  // PoCL loads code from there, so nobody else may write to it.
  struct stat found{};
  if (!none) mkdir(spare.c_str(), S_IRWXU);
  if (none || lstat(spare.c_str(), &found) != 0 || found.st_uid != geteuid() ||
      (found.st_mode & (S_IRWXG | S_IRWXO)) != 0 || !can_write(spare)) {
    return fmt::format("PoCL can write neither {} nor a temporary folder; set POCL_CACHE_DIR",
                       usual.string());
  }
  setenv("POCL_CACHE_DIR", spare.c_str(), 1);
  return "";
}

}  // namespace

void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw std::runtime_error(fmt::format("{} returned {}", call, status));
}

bool is_pocl(const cl::Platform& platform) {
  return platform.getInfo<CL_PLATFORM_NAME>() == "Portable Computing Language";
}

std::vector<cl::Device> all_devices() {
  // Two PoCL devices give a machine with one CPU something to cross.
  setenv("POCL_DEVICES", "cpu cpu", 0);
  // Otherwise it compiles each kernel once more for each size of launch.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  // A bundle's loader would look for drivers in the environment that it was built in.
  if (fs::exists(module_folder().parent_path() / "libOpenCL.so.1") &&
      fs::exists(module_folder() / "../../check-gpu"))
    setenv("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors", 0);
  const std::string obstacle = provide_pocl_folder();
  std::vector<cl::Platform> platforms;
  std::vector<cl::Device> all;
  if (cl::Platform::get(&platforms) != CL_SUCCESS) return all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    if (platform.getDevices(CL_DEVICE_TYPE_ALL, &devices) != CL_SUCCESS) continue;
    all.insert(all.end(), devices.begin(), devices.end());
  }
  if (all.empty() && !obstacle.empty()) throw Unavailable(obstacle);
  return all;
}

Lane::Lane(cl::Context context, const cl::Device& device)
    : context_(std::move(context)), device_(device) {
  cl_int status = CL_SUCCESS;
  queue_ = cl::CommandQueue(context_, device, CL_QUEUE_PROFILING_ENABLE, &status);
  check(status, "clCreateCommandQueue");
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  if (!is_pocl(platform)) return;
  cache_.emplace(fmt::format("{}\n{}\n{}\n{}", platform.getInfo<CL_PLATFORM_VERSION>(),
                             device.getInfo<CL_DEVICE_NAME>(), device.getInfo<CL_DEVICE_VERSION>(),
                             build_options));
}

cl::Buffer Lane::allocate(std::size_t bytes) const {
  cl_int status = CL_SUCCESS;
  cl::Buffer buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  check(status, "clCreateBuffer");
  return buffer;
}

cl::Program Lane::from_source(Built& built) const {
  cl_int status = CL_SUCCESS;
  cl::Program program(context_, built.source, false, &status);
  check(status, "clCreateProgramWithSource");
  status = program.build({device_}, build_options);
  built.log = program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_);
  if (status != CL_SUCCESS) {
    throw std::runtime_error(fmt::format("clBuildProgram returned {}:\n{}", status, built.log));
  }
  return program;
}

// A fresh build is also loaded from its binary, so that a cold run and a warm one run the same
// code.
cl::Program Lane::through_cache(Built& built) const {
  std::optional<std::string> binary = cache_->find(built.source);
  if (binary) {
    built.log = "It was loaded from the cache. With POCL_KERNEL_CACHE=0 it is built afresh.\n";
  } else {
    for (const auto& bytes : from_source(built).getInfo<CL_PROGRAM_BINARIES>()) {
      if (!bytes.empty()) binary.emplace(bytes.begin(), bytes.end());
    }
    cache_->keep(built.source, binary.value());
  }
  cl_int status = CL_SUCCESS;
  cl::Program program(context_, {device_}, {{binary->begin(), binary->end()}}, nullptr, &status);
  check(status, "clCreateProgramWithBinary");
  check(program.build({device_}, build_options), "clBuildProgram");
  return program;
}

std::shared_ptr<Built> Lane::kernel(const std::string& text) {
  const auto known = std::ranges::find_if(kernels_, [&](const auto& k) { return k.first == text; });
  if (known != kernels_.end()) {
    kernels_.splice(kernels_.begin(), kernels_, known);
    return known->second;
  }
  // PoCL holds over 2 MiB for each program, and a run builds hundreds.
  if (cache_ && kernels_.size() == 48) kernels_.pop_back();
  Built built{.source = kernels::prelude(kernels::Language::opencl) + text};
  cl_int status = CL_SUCCESS;
  built.kernel =
      cl::Kernel(cache_ ? through_cache(built) : from_source(built), kernels::kernel_name, &status);
  check(status, "clCreateKernel");
  return kernels_.emplace_front(text, std::make_shared<Built>(std::move(built))).second;
}

}  // namespace opdiff::opencl
