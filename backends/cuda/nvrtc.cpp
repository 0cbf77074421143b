#include "backends/cuda/nvrtc.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include "backends/cuda/library.hpp"

namespace opdiff::cuda {
namespace {

void check(nvrtcResult status, const char* call, const std::string& detail = {}) {
  if (status == NVRTC_SUCCESS) return;
  throw std::runtime_error(
      fmt::format("{} returned {}{}", call, nvrtcGetErrorString(status), detail));
}

}  // namespace

std::vector<int> nvrtc_architectures() {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  std::vector<int> architectures(count);
  check(nvrtcGetSupportedArchs(architectures.data()), "nvrtcGetSupportedArchs");
  return architectures;
}

Cubin compile_cubin(const std::string& source, const std::vector<std::string>& options) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const Owned<nvrtcProgram> owner(program, [](nvrtcProgram p) { nvrtcDestroyProgram(&p); });
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  const nvrtcResult status =
      nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());

  Cubin cubin;
  std::size_t size = 0;
  check(nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
  cubin.log.resize(size - 1);
  check(nvrtcGetProgramLog(program, cubin.log.data()), "nvrtcGetProgramLog");
  check(status, "nvrtcCompileProgram", ":\n" + cubin.log);
  check(nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  const bool is_ptx = size == 0;
  if (is_ptx) check(nvrtcGetPTXSize(program, &size), "nvrtcGetPTXSize");
  cubin.image.resize(size);
  check((is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, cubin.image.data()),
        "reading NVRTC's image");
  return cubin;
}

}  // namespace opdiff::cuda
