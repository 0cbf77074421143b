#include "oracle/arithmetic.hpp"

namespace opdiff {
namespace {

DType computing_dtype(const Setting& setting, DType stored, bool narrow) {
  if (stored == DType::f32) return narrow ? setting.f32_means : stored;
  return narrow && !is_tiny(stored) ? stored : compute_type(stored);
}

}  // namespace

Arithmetic::Arithmetic(const Setting& setting, DType dtype, bool narrow)
    : setting(setting),
      computed_in(computing_dtype(setting, dtype, narrow)),
      format(format_of(computed_in)),
      stored(format_of(dtype)),
      flushes(contract().flushes_subnormals && !is_integer()),
      slack(setting.in_definition ? 2 : 1),
      stores_as_is(format.precision >= 24 && dtype == computed_in && setting.keeps_sign_of_zero()) {
  const double directed = contract().rounds_to_nearest ? 1 : 2;
  // The oracle computes in f64: it rounds once for the value and once for each end of the range.
  // Its functions are good to 1 ULP of f64 for f64 itself, and to 4 for narrower types.
  const bool f64 = computed_in == DType::f64;
  roundoff = (slack * directed * format.unit_roundoff) + (is_integer() ? 0 : 0x1p-52);
  oracle_ulps = f64 ? 1.5 : 0x1p-26;
  least_error = is_integer() ? 0 : format.ulp(0) * (f64 ? slack : slack * directed / 2);
}

double Arithmetic::ulps_of(std::string_view function) const {
  const auto& table = computed_in == DType::f64 ? contract().ulps_f64 : contract().ulps_f32;
  const auto entry = table.find(function);
  return entry == table.end() ? 0 : entry->second;
}

}  // namespace opdiff
