#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace opdiff {

/// Bad usage or bad input. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opdiff
#pragma GCC visibility pop
