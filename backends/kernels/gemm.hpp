#pragma once

// A matrix product as BLAS libraries take it. It serves CLBlast and cuBLAS alike.

#include "backend/operands.hpp"

namespace opdiff::kernels {

/// Column-major, and counted in elements.
struct Matrix {
  std::size_t buffer = 0;
  std::int64_t offset = 0;
  std::int64_t leading = 0;
  std::int64_t batch_stride = 0;
  bool transposed = false;
};

/// C = op(A) op(B), with C of m by n, for each of `batch`. C is never transposed.
struct Gemm {
  DType dtype = DType::f32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  Matrix a;
  Matrix b;
  Matrix c;
};

/// `a` and `b` have the batch axes of `c`. Nothing if BLAS cannot take the strides as they are.
std::optional<Gemm> plan_gemm(const TensorRef& a, const TensorRef& b, const TensorRef& c);

}  // namespace opdiff::kernels
