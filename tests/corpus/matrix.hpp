#pragma once

// What the corpus's kernels are written with. They compute in f32, as real ones do.

#include <functional>

#include "opdiff/ops.hpp"
#include "tensor/number.hpp"

namespace opdiff::corpus {

using enum DType;

struct Matrix {
  Matrix(int rows, int columns)
      : rows(rows), columns(columns), elements(static_cast<std::size_t>(rows) * columns) {}

  float& operator()(int i, int j) { return row(i)[j]; }
  float operator()(int i, int j) const { return row(i)[j]; }
  std::span<float> row(int i) {
    return std::span(elements).subspan(static_cast<std::size_t>(i) * columns, columns);
  }
  std::span<const float> row(int i) const {
    return std::span(elements).subspan(static_cast<std::size_t>(i) * columns, columns);
  }

  int rows;
  int columns;
  std::vector<float> elements;
};

/// The matrix whose elements are `element(i, j)`.
template <class Element>
Matrix tabulate(int rows, int columns, Element element) {
  Matrix y(rows, columns);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) y(i, j) = static_cast<float>(element(i, j));
  }
  return y;
}

template <class Function>
Matrix each(Matrix x, Function function) {
  for (float& element : x.elements) element = static_cast<float>(function(element));
  return x;
}

/// Rounds to nearest in a dtype.
struct Rounding {
  float operator()(float x) const {
    return dtype == f32 ? x : static_cast<float>(format_of(dtype).round(x));
  }
  Matrix operator()(Matrix x) const {
    return each(std::move(x), [this](float y) { return (*this)(y); });
  }

  DType dtype = f32;
};

Matrix truncated(Matrix x, DType dtype);
Matrix transposed(const Matrix& x);
Matrix times(Matrix x, float factor);
/// `b` may be one row.
Matrix plus(const Matrix& a, const Matrix& b);
Matrix columns_of(const Matrix& x, int first, int count);
/// `start` plus the terms `first` to `last` - 1 of a product, added in order.
Matrix accumulate(Matrix start, const Matrix& a, const Matrix& b, int first, int last);
Matrix product(const Matrix& a, const Matrix& b);

enum class Data : std::uint8_t { normal, constant, sorted, outliers };

/// How the inputs of one problem are made.
struct Setup {
  /// In the dtype, and of about this size. `name` chooses the random numbers.
  Matrix matrix(std::string_view name, int rows, int columns, float size = 1) const;
  Setup with(Data other) const { return {dtype, other, seed, is_large}; }

  DType dtype = f32;
  Data data = Data::normal;
  std::uint64_t seed = 1;
  bool is_large = false;  ///< with a million outputs
};

Tensor tensor_of(const Matrix& x, const Type& type);

}  // namespace opdiff::corpus
