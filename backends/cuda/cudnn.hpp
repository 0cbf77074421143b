#pragma once

#include "backends/cuda/lane.hpp"

namespace opdiff::cuda {

/// cuDNN on one lane.
class Cudnn {
 public:
  /// Such as "9.19.0". Empty if it is not installed, or if the module was built without it.
  static std::string version();

  /// Throws `Unavailable` if it is installed, and broken.
  explicit Cudnn(Lane& lane);

  MaybeWork compile(const Program& program);

 private:
  Lane& lane_;
  std::shared_ptr<void> handle_;
};

}  // namespace opdiff::cuda
