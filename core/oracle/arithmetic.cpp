#include "oracle/arithmetic.hpp"

namespace opdiff {
namespace {

DType computing_dtype(const Setting& setting, DType stored, bool narrow) {
  if (stored == DType::f32) return narrow ? setting.f32_means : stored;
  return narrow && size_of(stored) > 1 ? stored : compute_type(stored);
}

}  // namespace

Arithmetic::Arithmetic(const Setting& setting, DType stored, bool narrow)
    : setting_(setting),
      computed_in_(computing_dtype(setting, stored, narrow)),
      format_(format_of(computed_in_)),
      stored_(format_of(stored)),
      flushes_(contract().flushes_subnormals && !is_integer()),
      slack_(setting.in_definition ? 2 : 1) {
  const double directed = contract().rounds_to_nearest ? 1 : 2;
  // The oracle computes in f64: it rounds once for the value and once for each end of the range,
  // and its functions are good to 1 ULP. That matters only for f64 itself.
  const bool f64 = computed_in_ == DType::f64;
  roundoff_ = (slack_ * directed * format_.unit_roundoff) + (is_integer() ? 0 : 0x1p-52);
  oracle_ulps_ = f64 ? 1.5 : 0x1p-28;
  least_error_ = is_integer() ? 0 : format_.ulp(0) * (f64 ? slack_ : slack_ * directed / 2);
  const bool stored_as_is =
      !is_integer() && stored == computed_in_ && contract().keeps_sign_of_zero;
  least_ordinary_ = stored_as_is ? 4 * format_.least_normal : infinity;
  largest_ordinary_ = format_.largest / 4;
}

double Arithmetic::ulps_of(std::string_view function) const {
  const auto& table = computed_in_ == DType::f64 ? contract().ulps_f64 : contract().ulps_f32;
  const auto entry = table.find(function);
  return entry == table.end() ? 0 : entry->second;
}

void Arithmetic::store(Range& x) const {
  if (is_integer()) {
    if (x.may_be_nan || x.low < stored_.lowest || x.high > stored_.largest) {
      x = Range::anything(x.value);
    }
    x.free_sign = true;
    return;
  }
  x.free_sign |= !contract().keeps_sign_of_zero;
  if (!x.has_numbers()) return;
  x = read(x);
  // The right value stays in the range: a fused or wider computation need not overflow.
  if (std::max(-x.low, x.high) > stored_.largest) {
    if (stored_.round(x.high) == infinity) x.high = infinity;
    if (stored_.round(x.low) == -infinity) x.low = -infinity;
  }
  if (stored_.precision >= format_.precision) return;
  if (x.low == x.high && stored_.round(x.low) == x.low) return;
  const double half = contract().rounds_to_nearest ? 0.5 : 1;
  const double down = x.low - (half * stored_.ulp(x.low));
  const double up = x.high + (half * stored_.ulp(x.high));
  if (x.low != 0) x.low = x.low > 0 ? std::max(down, 0.0) : down;
  if (x.high != 0) x.high = x.high < 0 ? std::min(up, -0.0) : up;
}

}  // namespace opdiff
