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

/// `architecture` is such as 90 for sm_90.
std::vector<std::string> nvrtc_options(const Settings& settings, int architecture);

/// Libraries take alpha and beta as double for f64 data, and as float for all other data.
const void* scaling_factor(DType dtype, bool one);

}  // namespace opdiff::cuda
