#include "matrix.hpp"

#include <numbers>

#include "tensor/random.hpp"

namespace opdiff::corpus {

Matrix truncated(Matrix x, DType dtype) {
  const Format& format = format_of(dtype);
  return each(std::move(x),
              [&](double y) { return std::trunc(y / format.ulp(y)) * format.ulp(y); });
}

Matrix transposed(const Matrix& x) {
  return tabulate(x.columns, x.rows, [&](int i, int j) { return x(j, i); });
}

Matrix times(Matrix x, float factor) {
  return each(std::move(x), [=](float y) { return y * factor; });
}

Matrix plus(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.columns, [&](int i, int j) { return a(i, j) + b(i % b.rows, j); });
}

Matrix columns_of(const Matrix& x, int first, int count) {
  return tabulate(x.rows, count, [&](int i, int j) { return x(i, first + j); });
}

Matrix accumulate(Matrix start, const Matrix& a, const Matrix& b, int first, int last) {
  for (int i = 0; i < a.rows; ++i) {
    const std::span sums = start.row(i);
    for (int k = first; k < last; ++k) {
      const float factor = a(i, k);
      const std::span terms = b.row(k);
      for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += factor * terms[j];
    }
  }
  return start;
}

Matrix product(const Matrix& a, const Matrix& b) {
  return accumulate({a.rows, b.columns}, a, b, 0, a.columns);
}

Matrix Setup::matrix(std::string_view name, int rows, int columns, float size) const {
  const std::uint64_t key = random_key(seed, name);
  std::uint64_t counter = 0;
  const auto uniform = [&] { return unit_interval(random_bits(key, counter++)); };
  const double constant = 0.5 + uniform();
  Matrix x = tabulate(rows, columns, [&](int, int) {
    if (data == Data::constant) return constant;
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    const double normal = radius * std::cos(2 * std::numbers::pi * uniform());
    // As FlashAttention-3's paper draws its activations.
    return data == Data::outliers && uniform() < 0.001 ? 10 * normal : normal;
  });
  for (int i = 0; i < rows && data == Data::sorted; ++i) std::ranges::sort(x.row(i));
  return Rounding{dtype}(times(std::move(x), size));
}

Tensor tensor_of(const Matrix& x, const Type& type) {
  return {type.dtype, type.shape, std::vector<double>(x.elements.begin(), x.elements.end())};
}

}  // namespace opdiff::corpus
