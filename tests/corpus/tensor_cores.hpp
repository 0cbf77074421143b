#pragma once

// NVIDIA's tensor cores, bit for bit, by the model of Khattak and Mikaitis in "Accurate Models of
// NVIDIA Tensor Cores".

#include "matrix.hpp"

namespace opdiff::corpus {

struct TensorCore {
  /// `start + sum(a * b)`, for operands of `dtype`. TF32 operands come as f32.
  float dot(std::span<const float> a, std::span<const float> b, float start, DType dtype) const;
  Matrix accumulate(const Matrix& start, const Matrix& a, const Matrix& b, DType dtype) const;

  std::size_t block;  ///< how many products are added at once
  int fraction_bits;  ///< how many each keeps, below the largest exponent among them
};

inline constexpr TensorCore v100{4, 23};
inline constexpr TensorCore a100{8, 24};
inline constexpr TensorCore a100_tf32{4, 24};
inline constexpr TensorCore h100{16, 25};
inline constexpr TensorCore h100_tf32{8, 25};
inline constexpr TensorCore h100_fp8{32, 13};
inline constexpr TensorCore l40s_fp8{16, 13};

}  // namespace opdiff::corpus
