#include "backends/cuda/host/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

namespace opdiff::cuda {

Settings Settings::from(const BackendOptions& options) {
  const auto& given = options.settings;
  return {given.at("tf32") != "off", given.at("fast_math") == "on", given.at("cudnn") == "on"};
}

Target target_for(int gpu, const std::vector<int>& supported) {
  int nearest = 0;
  for (const int architecture : supported) {
    if (architecture <= gpu) nearest = std::max(nearest, architecture);
  }
  if (nearest == 0) {
    throw Unavailable(fmt::format(
        "the GPU is sm_{}, and this NVRTC starts at sm_{}: it needs an older CUDA Toolkit", gpu,
        std::ranges::min(supported)));
  }
  return {nearest, nearest != gpu};
}

bool is_cudnn_refusal(int status) {
  // NOT_SUPPORTED, and that for a graph pattern, a shape, a data type, a layout, the architecture,
  // shared memory, padding or the launch. The others of its family are about the installation.
  return std::set{3000, 3001, 3002, 3003, 3004, 3007, 3010, 3011, 3012}.contains(status);
}

std::vector<std::string> nvrtc_options(const Settings& settings, Target target) {
  std::vector<std::string> options{
      fmt::format("--gpu-architecture={}_{}", target.is_ptx ? "compute" : "sm",
                  target.architecture),
      "--disable-warnings"};
  if (settings.fast_math) options.insert(options.end(), {"--use_fast_math", "-DFAST_MATH"});
  return options;
}

const void* scaling_factor(DType dtype, bool one) {
  static constexpr std::array<double, 2> doubles{0, 1};
  static constexpr std::array<float, 2> floats{0, 1};
  if (dtype == DType::f64) return &doubles[one ? 1 : 0];
  return &floats[one ? 1 : 0];
}

}  // namespace opdiff::cuda
