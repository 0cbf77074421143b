#include "backends/kernels/gemm.hpp"

#include <climits>

#include "tensor/walk.hpp"

namespace opdiff::kernels {
namespace {

/// Libraries spread a batch over a grid axis, which ends here.
constexpr std::int64_t largest_batch = 65535;

TensorRef swapped(const TensorRef& x) { return x.with_last({x.rank() - 2}); }

/// The leading dimension, if each column is contiguous. The stride of an axis of size 1 is unused.
std::optional<std::int64_t> leading_of(const TensorRef& x) {
  const std::int64_t rows = x.shape()[x.rank() - 2];
  const std::int64_t leading = x.shape().back() == 1 ? rows : x.layout.strides.back();
  const bool contiguous = rows == 1 || x.layout.strides[x.rank() - 2] == 1;
  return contiguous && leading >= rows && leading <= INT_MAX ? std::optional(leading)
                                                             : std::nullopt;
}

}  // namespace

std::optional<Gemm> plan_gemm(const TensorRef& a, const TensorRef& b, const TensorRef& c) {
  if (a.count() == 0 || b.count() == 0) return std::nullopt;
  // For a row-major result, the transposes give it: C' = B' A'.
  if (!leading_of(c))
    return leading_of(swapped(c)) ? plan_gemm(swapped(b), swapped(a), swapped(c)) : std::nullopt;

  const std::int64_t leading_axes = c.rank() - 2;
  const std::array<const TensorRef*, 3> tensors{&a, &b, &c};
  std::array<Layout, 3> batches;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    batches[i] = {sizes_of(c.shape(), 0, leading_axes),
                  sizes_of(tensors[i]->layout.strides, 0, leading_axes)};
  }
  merge_axes(batches);
  Gemm gemm{c.dtype, c.shape()[leading_axes], c.shape().back(), a.shape().back(),
            element_count(batches[0].shape)};
  if (batches[0].shape.size() > 1 || gemm.batch > largest_batch ||
      std::max({gemm.m, gemm.n, gemm.k}) > INT_MAX) {
    return std::nullopt;
  }
  const std::array<Matrix*, 3> matrices{&gemm.a, &gemm.b, &gemm.c};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorRef& x = *tensors[i];
    const bool transposed = !leading_of(x);
    const std::optional<std::int64_t> leading = leading_of(transposed ? swapped(x) : x);
    const std::int64_t batch_stride = gemm.batch == 1 ? 0 : batches[i].strides[0];
    if (!leading || batch_stride < 0) return std::nullopt;
    *matrices[i] = {x.buffer, x.layout.offset, *leading, batch_stride, transposed};
  }
  return gemm;
}

}  // namespace opdiff::kernels
