#pragma once

#include "opdiff/tensor.hpp"

namespace opdiff {

struct NpyHeader {
  char kind = 'f';  ///< NumPy's letter: f, i, u, b, or V for raw bytes
  std::int64_t item_size = 4;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary at the head of a .npy file. Throws `Error` with the cause.
NpyHeader parse_npy_header(std::string_view text);

}  // namespace opdiff
