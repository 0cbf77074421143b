#pragma once

// The built-in backends' contracts, which `runner judge` needs where the backends cannot run.
// cuda's is in cuda/host/settings.hpp.

#include "opdiff/contract.hpp"

namespace opdiff {

inline Contract opencl_contract() {
  return {.name = "the strict contract", .grade = Grade::strict};
}

inline Contract cpu_contract() {
  Contract contract = opencl_contract();
  contract.flushes_subnormals = false;
  return contract;
}

/// oneDNN publishes no ULP table, and promises nothing for NaN inputs.
inline Contract onednn_contract() {
  return {.name = "the default contract, with no promise for NaN", .propagates_nan = false};
}

}  // namespace opdiff
