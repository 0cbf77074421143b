#pragma once

#include "opdiff/tensor.hpp"

namespace opdiff {

/// What `make` gives. A `Caught` from it becomes an `Error` with `source` in front.
template <class Caught = Error>
auto about(const std::string& source, auto make) {
  try {
    return make();
  } catch (const Caught& error) {
    throw Error(source + ": " + error.what());
  }
}

}  // namespace opdiff
