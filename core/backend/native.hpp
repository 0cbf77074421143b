#pragma once

#include "opdiff/backend.hpp"

namespace opdiff {

/// A built-in backend's device buffer, which can be lent to a user's kernel.
class NativeBuffer : public Buffer {
 public:
  virtual void* handle() = 0;
  /// The stream or queue whose work `Backend::read` waits for. It also makes the device current.
  virtual void* queue() = 0;
};

}  // namespace opdiff
