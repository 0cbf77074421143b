#pragma once

#include <stdexcept>

namespace opdiff {

/// Bad usage or bad input. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opdiff
