#pragma once

// Sums and products of f64, with twice its precision and no overflow or underflow on the way.

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace opdiff {

/// What `sum`, which is `a + b` rounded, has lost: Knuth's two-sum.
inline double lost_in_adding(double a, double b, double sum) {
  const double seen = sum - a;
  return (a - (sum - seen)) + (b - seen);
}

/// Of finite terms. Large ones are scaled down, and added apart.
class WideSum {
 public:
  void add(double term) {
    std::abs(term) > 0x1p900 ? large_.add(term * 0x1p-100) : usual_.add(term);
  }
  double value() const {
    const double large = large_.sum + large_.lost;
    return usual_.lost + (large == 0 ? usual_.sum : (large + (usual_.sum * 0x1p-100)) * 0x1p100);
  }

 private:
  struct Part {
    double sum = 0;
    double lost = 0;

    void add(double term) {
      lost += lost_in_adding(sum, term, sum + term);
      sum += term;
    }
  };

  Part usual_;
  Part large_;
};

/// The root of a sum of squares, which are added in three ranges of size, as in Blue's algorithm.
class WideNorm {
 public:
  void add(double term) {
    const double size = std::abs(term);
    const int range = size < 0x1p-480 ? 0 : size < 0x1p480 ? 1 : 2;
    squares_[range] += (size * scales[range]) * (size * scales[range]);
  }
  double value() const {
    const auto root = [&](int range) { return std::sqrt(squares_[range]) / scales[range]; };
    if (squares_[0] == 0 && squares_[2] == 0) return root(1);
    return std::hypot(std::hypot(root(0), root(1)), root(2));
  }

 private:
  static constexpr double scales[]{0x1p600, 1, 0x1p-600};
  double squares_[3]{};
};

class WideProduct {
 public:
  void multiply(double factor) {
    const double fraction = take_exponent(factor);
    const double product = high_ * fraction;
    low_ = std::isfinite(product) ? std::fma(high_, fraction, -product) + (low_ * fraction) : 0;
    high_ = take_exponent(product);
    if (low_ != 0) low_ *= high_ / product;
  }
  double value() const {
    const auto exponent = static_cast<int>(std::clamp<std::int64_t>(exponent_, -9999, 9999));
    return std::ldexp(low_ == 0 ? high_ : high_ + low_, exponent);
  }

 private:
  double take_exponent(double x) {
    int exponent = 0;
    const double fraction = std::isfinite(x) ? std::frexp(x, &exponent) : x;
    exponent_ += exponent;
    return fraction;
  }

  double high_ = 1;
  double low_ = 0;
  std::int64_t exponent_ = 0;
};

}  // namespace opdiff
