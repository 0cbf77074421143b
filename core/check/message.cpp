#include "check/message.hpp"

#include "tensor/text.hpp"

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

Fault rejection(const Graph& graph, std::size_t output, const Statistics& statistics,
                std::int64_t unwritten, const std::string& basis) {
  const Worst& worst = statistics.worst;
  const DType dtype = graph.type(graph.outputs()[output]).dtype;
  const std::string of = graph.outputs().size() > 1 ? fmt::format(" of output {}", output) : "";
  const bool special = !std::isfinite(worst.got) || !std::isfinite(worst.want.value) ||
                       worst.got == worst.want.value;
  Fault fault{special ? "wrong special value" : "beyond the bound",
              fmt::format("{} of {} elements{} are beyond their bound.", statistics.rejected,
                          statistics.count, of)};
  if (unwritten > 0 && (is_float(dtype) || 2 * unwritten > statistics.rejected)) {
    fault = {"unwritten output", fmt::format("{} of {} elements{} were never written, or were "
                                             "computed from what the output held before.",
                                             unwritten, statistics.count, of)};
  }
  fault.message += fmt::format(" The worst, at {}:", list_text(worst.index));
  for (ValueId id = 0; id < worst.inputs.size(); ++id) {
    fault.message +=
        fmt::format("\n  input  {}", number_text(worst.inputs[id], graph.type(id).dtype));
    if (worst.inputs.size() > 1) fault.message += fmt::format("   ({})", graph.inputs()[id].name);
  }
  fault.message += "\n" + comparison_text(worst.got, worst.want, dtype, basis);
  return fault;
}

Fault imbalance(const Range& residue) {
  return {"gradient does not add up",
          fmt::format("Tied elements may share a gradient in any way, but their shares miss it by "
                      "{:.6g}, where rounding explains {:.2g}.",
                      residue.value, residue.radius())};
}

}  // namespace opdiff
