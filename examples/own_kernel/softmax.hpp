#pragma once

#include <cstdint>

/// Over each row of a dense matrix. `y` may be `x`.
void softmax_rows(const float* x, float* y, std::int64_t rows, std::int64_t columns);

/// The gradient of `x`, from the result and its gradient.
void softmax_rows_backward(const float* y, const float* dy, float* dx, std::int64_t rows,
                           std::int64_t columns);
