// A softmax in SSE2, which every x86-64 processor has. It knows nothing of opdiff.

#include "softmax.hpp"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace {

constexpr std::int64_t lanes = 4;

std::array<float, lanes> lanes_of(__m128 vector) {
  std::array<float, lanes> values{};
  _mm_storeu_ps(values.data(), vector);
  return values;
}

/// For x <= 0, as 2^n * exp(r) with r within ln(2) / 2. A result that would be subnormal is 0.
__m128 exp_of(__m128 x) {
  const __m128i n = _mm_cvtps_epi32(x * 1.44269504F);
  // ln(2) comes in two parts, of which the first has so few bits that its product is exact.
  const __m128 r = (x - (_mm_cvtepi32_ps(n) * 0.693359375F)) + (_mm_cvtepi32_ps(n) * 2.1219444e-4F);
  __m128 series = _mm_set1_ps(1);
  for (int term = 7; term > 0; --term) series = 1 + (series * r * (1 / static_cast<float>(term)));
  const __m128 scale = _mm_castsi128_ps(_mm_slli_epi32(_mm_add_epi32(n, _mm_set1_epi32(127)), 23));
  return _mm_andnot_ps(_mm_cmplt_ps(x, _mm_set1_ps(-87.3366F)), series * scale);
}

void softmax_row(const float* x, float* y, std::int64_t count) {
  const std::int64_t body = count - (count % lanes);

  __m128 tops = _mm_set1_ps(-INFINITY);
  for (std::int64_t i = 0; i < body; i += lanes) tops = _mm_max_ps(tops, _mm_loadu_ps(x + i));
  float top = std::ranges::max(lanes_of(tops));
  for (std::int64_t i = body; i < count; ++i) top = std::max(top, x[i]);

  __m128 sums = _mm_setzero_ps();
  for (std::int64_t i = 0; i < body; i += lanes) {
    const __m128 e = exp_of(_mm_loadu_ps(x + i) - top);
    _mm_storeu_ps(y + i, e);
    sums += e;
  }
  float sum = 0;
  for (const float part : lanes_of(sums)) sum += part;
  for (std::int64_t i = body; i < count; ++i) {
    y[i] = std::exp(x[i] - top);
#ifndef TAIL_BUG
    sum += y[i];
#endif
  }

  for (std::int64_t i = 0; i < body; i += lanes) _mm_storeu_ps(y + i, _mm_loadu_ps(y + i) / sum);
  for (std::int64_t i = body; i < count; ++i) y[i] /= sum;
}

}  // namespace

void softmax_rows(const float* x, float* y, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row)
    softmax_row(x + (row * columns), y + (row * columns), columns);
}

void softmax_rows_backward(const float* y, const float* dy, float* dx, std::int64_t rows,
                           std::int64_t columns) {
  for (std::int64_t start = 0; start < rows * columns; start += columns) {
    float dot = 0;
    for (std::int64_t i = start; i < start + columns; ++i) dot += y[i] * dy[i];
    for (std::int64_t i = start; i < start + columns; ++i) dx[i] = y[i] * (dy[i] - dot);
  }
}
