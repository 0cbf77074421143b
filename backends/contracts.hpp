#pragma once

// The built-in backends' contracts, which `runner judge` needs where the backends cannot run.
// opencl has the default one, and cuda's is in cuda/host/settings.hpp.

#include "opdiff/contract.hpp"

namespace opdiff {

inline Contract cpu_contract() { return {.flushes_subnormals = false}; }

/// oneDNN publishes no ULP table, and promises nothing for NaN inputs.
inline Contract onednn_contract() {
  return {.name = "the default contract, with no promise for NaN", .propagates_nan = false};
}

}  // namespace opdiff
