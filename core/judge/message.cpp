#include "judge/message.hpp"

#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// With enough digits to tell neighbours in `dtype` apart.
std::string number_text(double x, DType dtype) {
  if (!is_float(dtype)) return fmt::format("{:.0f}", x + 0.0);
  return fmt::format("{:.{}g}", x, dtype == DType::f64 ? 17 : 9);
}

std::string range_text(const Range& want, DType dtype) {
  std::string text = number_text(want.value, dtype);
  if (!want.has_numbers()) return text;
  if (want.low == want.high) return text + " exactly";
  const double below = want.value - want.low;
  const double above = want.high - want.value;
  if (want.is_finite() && std::max(below, above) <= 2.5 * std::min(below, above)) {
    return text + fmt::format(" +- {:.2g}", want.radius());
  }
  return text + fmt::format(", or from {} to {}", number_text(want.low, dtype),
                            number_text(want.high, dtype));
}

}  // namespace

std::string comparison_text(double got, const Range& want, DType dtype, const std::string& basis) {
  std::string width;
  if (want.is_finite() && want.low < want.high)
    width = fmt::format("{:.3g} ULP, ", want.radius() / format_of(dtype).ulp(want.value));
  return fmt::format("  got    {}\n  want   {}   ({}{})", number_text(got, dtype),
                     range_text(want, dtype), width, basis);
}

Cause cause_of(double got, const Range& want, bool is_unwritten) {
  if (is_unwritten) return Cause::unwritten_output;
  const bool special = !std::isfinite(got) || !std::isfinite(want.value) || got == want.value;
  return special ? Cause::wrong_special_value : Cause::beyond_bound;
}

void describe(Fault& fault, const Statistics& statistics) {
  const RejectedOutput& why = *fault.rejected;
  const Worst& worst = statistics.worst;
  const DType dtype = why.type.dtype;
  const bool is_unwritten =
      why.unwritten > 0 && (is_float(dtype) || 2 * why.unwritten > statistics.rejected);
  const bool is_named = why.name.starts_with('\'');
  const std::string of = why.name.empty() || is_named ? "" : " of " + why.name;
  std::string& text = fault.message = is_named ? "In " + why.name + ", " : "";
  fault.cause = statistics.rejected == 0 ? Cause::beyond_bound
                                         : cause_of(worst.got, worst.want, is_unwritten);
  if (is_unwritten) {
    text += fmt::format(
        "{} of {} elements{} were never written, or were computed from what the output held "
        "before.",
        why.unwritten, statistics.count, of);
  } else if (statistics.rejected > 0) {
    text += fmt::format("{} of {} elements{} are beyond their bound.", statistics.rejected,
                        statistics.count, of);
  } else {
    text += fmt::format("{}ach element{} could be honest, but not the whole: {}.",
                        is_named ? 'e' : 'E', of, why.as_a_whole);
  }
  text += fmt::format(" The worst, at {}:", list_text(worst.index));
  for (std::size_t i = 0; i < std::min(worst.inputs.size(), why.inputs.size()); ++i) {
    if (why.inputs[i].first == "constant") continue;  // a number in a formula
    text += fmt::format("\n  input  {}", number_text(worst.inputs[i], why.inputs[i].second));
    if (worst.inputs.size() > 1) text += fmt::format("   ({})", why.inputs[i].first);
  }
  text += "\n" + comparison_text(worst.got, worst.want, dtype, why.basis);
  text += why.pattern.text(why.type.shape);
  if (why.unsure > 0)
    text += fmt::format(
        "\nAnother {} are probably wrong too: to save time, they got only a quick, stricter test.",
        why.unsure);
}

std::string doubt_text(const Power& power) {
  const std::string of = power.name.empty() ? "" : " of " + power.name;
  if (power.has_long_integers)
    return fmt::format(
        "The result{} holds or depends on an i64 of 2^53 or more, which cannot be judged exactly.",
        of);
  if (power.blind_share() > Power::most_blind) {
    return fmt::format(
        "{:.0f}% of the elements{} are blind: their bounds are wider than their values, so wrong "
        "ones would pass too.",
        100 * power.blind_share(), of);
  }
  if (power.is_astray()) {
    return fmt::format(
        "{} of the elements{} are far from their right values, but their bounds are too wide to "
        "reject them.",
        std::max<std::int64_t>(power.astray, 1), of);
  }
  return fmt::format("The bounds{} would also accept the input that it overwrites, left untouched.",
                     of);
}

Fault wrong_indices(const std::string& op) {
  return {Cause::wrong_indices,
          fmt::format("{} may take tied elements in any order, but an index names an element with "
                      "another value, or one that is named already.",
                      op)};
}

Fault imbalance(const Range& residue) {
  return {Cause::imbalance,
          fmt::format("Tied elements may share a gradient in any way, but their shares miss it by "
                      "{:.6g}, where rounding explains {:.2g}.",
                      residue.value, residue.radius())};
}

}  // namespace opdiff
