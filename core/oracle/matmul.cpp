// A matrix product is a sum for each element. Where all is finite, the sums' tallies are
// themselves matrix products, which Eigen computes: it is not among the libraries under test.

#include <Eigen/Core>

#include "oracle/rules.hpp"
#include "oracle/summation.hpp"

namespace opdiff {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An operand as the multiplier sees it. Its rows are the vectors of the dot products.
struct Factor {
  /// `bits` is how many bits of each significand the multiplier keeps.
  Factor(std::vector<Range> ranges, Eigen::Index rows, Eigen::Index length,
         const Arithmetic& arithmetic, int bits)
      : elements(std::move(ranges)),
        value(rows, length),
        radius(rows, length),
        whole(rows, true),
        tame(rows, true) {
    const double lost = std::ldexp(1.0, 24 - bits);
    for (Eigen::Index i = 0; i < value.size(); ++i) {
      Range& x = elements[i];
      x = arithmetic.read(x);
      if (bits < 24 && x.is_finite()) {
        const double step = lost * arithmetic.format().ulp(std::max(-x.low, x.high));
        x.low = std::floor(x.low / step) * step;
        x.high = std::ceil(x.high / step) * step;
      }
      // Squares of products of such numbers stay within f64.
      const double size = std::abs(x.value);
      const bool is_tame = x.is_finite() && size < 0x1p200 && (size > 0x1p-200 || size == 0);
      value.data()[i] = is_tame ? x.value : 0;
      radius.data()[i] = is_tame ? x.radius() : 0;
      if (!is_tame) tame[i / length] = false;
      if (!x.is_point() || std::rint(x.value) != x.value) whole[i / length] = false;
    }
  }

  std::vector<Range> elements;
  Matrix value;
  Matrix radius;
  std::vector<bool> whole;  ///< by row
  std::vector<bool> tame;
};

Matrix dots(const Matrix& a, const Matrix& b) { return a * b.transpose(); }

Range term(const Range& a, const Range& b) {
  Range t{a.value * b.value};
  t.may_be_nan = a.may_be_nan || b.may_be_nan;
  if (!a.has_numbers() || !b.has_numbers()) return t;
  for (const double x : {a.low, a.high, std::clamp(0.0, a.low, a.high)}) {
    for (const double y : {b.low, b.high, std::clamp(0.0, b.low, b.high)}) t.include(x * y);
  }
  // A product that underflowed in f64 is still not exactly zero.
  if (t.value == 0 && a.value != 0 && b.value != 0) t.widen(0x1p-1074);
  return t;
}

void multiply(const Factor& a, const Factor& b, const Summation& summation, Range* out) {
  const Eigen::Index length = a.value.cols();
  const Matrix a_size = a.value.cwiseAbs();
  const Matrix b_size = b.value.cwiseAbs();
  const Matrix value = dots(a.value, b.value);
  const Matrix magnitude = dots(a_size, b_size);
  const Matrix squares = dots(a.value.cwiseAbs2(), b.value.cwiseAbs2());
  Matrix carried = Matrix::Zero(value.rows(), value.cols());
  if (a.radius.any()) carried += dots(a.radius, b_size + b.radius);
  if (b.radius.any()) carried += dots(a_size, b.radius);

  const Arithmetic& arithmetic = summation.arithmetic();
  const bool rehearsed = arithmetic.setting().sums == Sums::rehearsed;
  std::vector<Range> terms(length);
  for (Eigen::Index i = 0; i < value.rows(); ++i) {
    for (Eigen::Index j = 0; j < value.cols(); ++j) {
      const double reach = carried(i, j);
      if (!rehearsed && a.tame[i] && b.tame[j] &&
          2 * (magnitude(i, j) + reach) < arithmetic.format().largest) {
        *out++ =
            summation.bound({static_cast<double>(length), value(i, j), reach, reach,
                             magnitude(i, j), std::sqrt(squares(i, j)), a.whole[i] && b.whole[j]});
        continue;
      }
      for (Eigen::Index k = 0; k < length; ++k) {
        terms[k] = term(a.elements[(i * length) + k], b.elements[(j * length) + k]);
      }
      *out++ = summation(terms);
    }
  }
}

void matmul_rule(const Evaluation& e) {
  if (e.result.elements.empty()) return;
  const Contract& contract = *e.setting.contract;
  const DType dtype = e.result.dtype;
  const DType given = dtype == DType::f32 ? e.setting.f32_means : dtype;
  const Summation summation(e.setting, dtype,
                            std::ranges::count(contract.truncating_matmul, given) > 0);
  const int bits = given == DType::f32 ? contract.matmul_bits : 24;
  const Shape batch = sizes_of(e.result.shape, 0, std::ssize(e.result.shape) - 2);

  // The matrix at `index` of the batch, by rows or by columns.
  const auto factor = [&](const Ranges& x, std::int64_t index, bool by_columns) {
    const std::int64_t leading = std::ssize(x.shape) - 2;
    Layout view = Layout::dense(sizes_of(x.shape, leading));
    view.offset = Layout::dense(sizes_of(x.shape, 0, leading)).broadcast_to(batch).position(index) *
                  element_count(view.shape);
    if (by_columns) view = view.transposed({1, 0});
    return Factor(viewed(x, view), view.shape[0], view.shape[1], summation.arithmetic(), bits);
  };
  const std::int64_t count = element_count(batch);
  for (std::int64_t i = 0; i < count; ++i) {
    multiply(factor(*e.operands[0], i, false), factor(*e.operands[1], i, true), summation,
             &e.result.elements[i * (std::ssize(e.result.elements) / count)]);
  }
}

}  // namespace

Rules matmul_rules() { return {{"matmul", matmul_rule}}; }

}  // namespace opdiff
