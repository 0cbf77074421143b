#include "backends/cuda/host/settings.hpp"

#include <array>

namespace opdiff::cuda {

Settings Settings::from(const BackendOptions& options) {
  const auto& given = options.settings;
  return {given.at("tf32") != "off", given.at("fast_math") == "on", given.at("cudnn") == "on"};
}

std::vector<std::string> nvrtc_options(const Settings& settings, int architecture) {
  std::vector<std::string> options{"--gpu-architecture=sm_" + std::to_string(architecture),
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
