#include "tensor_cores.hpp"

namespace opdiff::corpus {
namespace {

/// Two to the power of the exponent that `x` is stored with, or 0 for a zero.
double power_of(double x, const Format& format) {
  return x == 0 ? 0 : format.ulp(x) / (2 * format.unit_roundoff);
}

}  // namespace

float TensorCore::dot(std::span<const float> a, std::span<const float> b, float start,
                      DType dtype) const {
  const Format& operands = format_of(dtype);
  const Format& sums = format_of(f32);
  const double last_kept = std::ldexp(1.0, -fraction_bits);
  double sum = start;
  for (std::size_t first = 0; first < a.size(); first += block) {
    const std::size_t last = std::min(first + block, a.size());
    double largest = power_of(sum, sums);
    for (std::size_t k = first; k < last; ++k)
      largest = std::max(largest, power_of(a[k], operands) * power_of(b[k], operands));
    if (largest == 0) continue;
    const double step = largest * last_kept;
    double steps = std::trunc(sum / step);
    for (std::size_t k = first; k < last; ++k)
      steps += std::trunc(static_cast<double>(a[k]) * b[k] / step);
    sum = steps * step;
    const double grid = std::max(sums.ulp(sum), power_of(sum, sums) * last_kept);
    sum = std::trunc(sum / grid) * grid;
  }
  return static_cast<float>(sum);
}

Matrix TensorCore::accumulate(const Matrix& start, const Matrix& a, const Matrix& b,
                              DType dtype) const {
  const Matrix columns = transposed(b);
  return tabulate(a.rows, b.columns,
                  [&](int i, int j) { return dot(a.row(i), columns.row(j), start(i, j), dtype); });
}

}  // namespace opdiff::corpus
