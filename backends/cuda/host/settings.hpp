#pragma once

// The backend's settings, and what follows from them. Nothing in this folder needs the toolkit.

#include "opdiff/backend.hpp"

namespace opdiff::cuda {

struct Settings {
  bool tf32 = false;  ///< cuBLAS and cuDNN may use it
  bool fast_math = false;
  bool cudnn = true;

  static Settings from(const BackendOptions& options);
};

/// What NVRTC compiles for.
struct Target {
  int architecture = 0;  ///< such as 90 for sm_90
  bool is_ptx = false;   ///< the driver compiles it further, for a newer GPU
};

/// `supported` are NVRTC's architectures. Throws `Unavailable` if the GPU is older than all.
Target target_for(int gpu, const std::vector<int>& supported);

std::vector<std::string> nvrtc_options(const Settings& settings, Target target);

/// Whether a status of cuDNN 9 says that it lacks a kernel for this call, and not that it is
/// broken.
bool is_cudnn_refusal(int status);

/// Libraries take alpha and beta as double for f64 data, and as float for all other data.
const void* scaling_factor(DType dtype, bool one);

}  // namespace opdiff::cuda
