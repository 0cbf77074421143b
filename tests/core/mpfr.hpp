#pragma once

#include <mpfr.h>

#include "tensor/number.hpp"

namespace opdiff {

/// An MPFR number, which holds any double exactly.
class Big {
 public:
  explicit Big(double x = 0) {
    mpfr_init2(number_, 128);
    mpfr_set_d(number_, x, MPFR_RNDN);
  }
  Big(const Big&) = delete;
  Big& operator=(const Big&) = delete;
  ~Big() { mpfr_clear(number_); }

  mpfr_ptr get() { return number_; }

  /// Rounded once, to nearest even, with the subnormals and the overflow of `dtype`.
  double rounded(DType dtype) const {
    const Format& format = format_of(dtype);
    if (!mpfr_regular_p(number_)) return mpfr_get_d(number_, MPFR_RNDN);
    const long top = std::max<long>(mpfr_get_exp(number_), std::ilogb(format.least_normal) + 1);
    Big whole;
    mpfr_mul_2si(whole.number_, number_, format.precision - top, MPFR_RNDN);
    mpfr_rint(whole.number_, whole.number_, MPFR_RNDN);
    mpfr_mul_2si(whole.number_, whole.number_, top - format.precision, MPFR_RNDN);
    const double x = mpfr_get_d(whole.number_, MPFR_RNDN);
    return std::abs(x) > format.largest ? std::copysign(infinity, x) : x;
  }

 private:
  mpfr_t number_;
};

}  // namespace opdiff
