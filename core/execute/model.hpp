#pragma once

#include "backend/model_runtime.hpp"
#include "execute/check.hpp"

namespace opdiff {

/// Has the runtime run the trial's own file, and judges each stretch between the values that it
/// gives back.
Result run_model(Reference& reference, ModelRuntime& runtime, const TestedBackend& tested);

}  // namespace opdiff
