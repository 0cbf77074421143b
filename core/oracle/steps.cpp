#include "oracle/steps.hpp"

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "oracle/summation.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

/// Finds the results that depend on inputs within the allowance: it sets those inputs to NaN, and
/// sees which results may then be NaN.
Ranges dependants(const Step& step, Operands operands) {
  const Allowance& allowance = *step.allowance;
  std::vector<Ranges> inputs;
  for (const Ranges* x : operands) inputs.push_back(*x);
  Ranges& marked = inputs[allowance.operand];
  allow({.input = allowance.input, .anything = true}, *operands[allowance.operand], true, marked);
  return evaluate(graph_of(*step.graph, *step.node), inputs, {.grade = Grade::strict},
                  Sums::quick)[step.result];
}

void add_allowance(const Step& step, Operands operands, Ranges& y) {
  const Allowance& allowance = *step.allowance;
  // The scales of groups do not broadcast.
  const bool is_grouped =
      allowance.operand > 0 && step.node->attributes.entries().contains("group");
  if (step.node->op->kind == Op::Kind::elementwise && !is_grouped)
    return allow(allowance, *operands[allowance.operand], true, y);
  allow(allowance,
        allowance.input ? dependants(step, operands)
                        : Ranges{y.dtype, {}, std::vector{Range::anything(0)}},
        false, y);
}

/// A kernel may round a multiple of the value, so the error is relative. It counts twice, as all
/// do in a definition.
void add_narrowing(const Step& step, Ranges& y) {
  const Format& format = format_of(step.narrow);
  widen_by(Ranges(y), 2 * format.unit_roundoff, format.ulp(0), y);
}

/// The largest magnitude of each group along the summed axis gets the dtype's largest level, by a
/// scale that may be stored in f16.
void add_quantising(const Step& step, Ranges& y) {
  const Format& format = format_of(step.quantisation.dtype);
  const auto rank = std::ssize(y.shape);
  const std::int64_t axis = rank - 1 - static_cast<std::int64_t>(step.result);
  const std::int64_t length = y.shape[axis];
  const std::int64_t group = step.quantisation.group > 0 ? step.quantisation.group : length;
  const double levels =
      format.precision > 0 || format.lowest < 0 ? format.largest : format.largest / 2;
  const auto size_of = [](const Range& x) { return std::max(std::abs(x.low), std::abs(x.high)); };
  std::vector<Range> ranges = y.elements.unpacked();
  std::vector<Range*> members;
  std::int64_t seen = 0;
  for_each_position(
      Layout::dense(y.shape).transposed(order_with_last(rank, {axis})), [&](std::int64_t i) {
        members.push_back(&ranges[i]);
        if (++seen % length != 0 && std::ssize(members) < group) return;
        double scale = 0;
        for (const Range* x : members) scale = std::max(scale, size_of(*x) / levels);
        for (Range* x : members) {
          x->widen(std::max(scale * format.ulp(0) / 2, size_of(*x) * format.unit_roundoff) +
                   (size_of(*x) * 0x1p-11) + (levels * std::min(scale, 0x1p-25)));
          if (!(scale < infinity)) *x = Range::anything(x->value);
        }
        members.clear();
      });
  y.elements = ranges;
}

/// Each partial sum is larger by the addend, so its share of a sum's bound is added.
void add_addend(const Step& step, const Ranges& addend, Ranges& y) {
  const Summation summation(step.setting, y.dtype);
  const auto terms = static_cast<double>(step.terms);
  const bool is_likely = step.setting.sums == Sums::quick && !summation.truncates();
  const double count = is_likely ? std::min(terms + 1, 3 * std::sqrt(terms)) : terms + 1;
  widen_by(addend, count * summation.roundoff(), 0, y);
}

/// docs/bounds.md derives the gains. A tile mixes its neighbours' terms, so the error goes with
/// the largest norm in the plane, and not with the element's own.
void add_winograd(const Step& step, Operands operands, Ranges& y) {
  const Ranges squares = matrix_products(*operands[0], *operands[1], Product::Terms::squares);
  const std::size_t columns = y.shape.back();
  std::vector<Range> norms;
  for (std::size_t first = 0; first < squares.elements.size(); first += columns) {
    const std::span row(squares.elements.planes().value + first, columns);
    double largest = 0;
    for (const double q : row) largest = q < infinity ? std::max(largest, q) : largest;
    norms.push_back(Range::exactly(std::sqrt(largest)));
  }
  const double in_sums = 64 * 0.43 * format_of(compute_type(y.dtype)).unit_roundoff *
                         std::sqrt((static_cast<double>(step.terms) / 18) + 6);
  const int bits =
      std::min(format_of(step.setting.f32_means).precision, step.setting.contract->matmul_bits);
  const double in_operands = bits < 24 && y.dtype == DType::f32 ? std::ldexp(32 * 0.6, -bits) : 0;
  Shape shape = y.shape;
  shape.back() = 1;
  if (!norms.empty()) widen_by({y.dtype, shape, norms}, 5 * (in_sums + in_operands), 0, y);
}

/// Where only one element of a reduction may be the extreme one, it is.
void settle_winners(const Step& step, const Ranges& x, Ranges& hits) {
  if (x.elements.planes().are_points() || x.elements.empty()) return;
  const std::int64_t length = row_length(x.shape, *step.node);
  std::vector<Range> ranges = hits.elements.unpacked();
  Shape rivals;
  std::int64_t seen = 0;
  bool may_be_nan = false;
  for_each_position(rows_of_reduction(x.shape, *step.node), [&](std::int64_t i) {
    if (ranges[i].high > 0) rivals.push_back(i);
    may_be_nan = may_be_nan || x.elements[i].may_be_nan;
    if (++seen % length != 0) return;
    if (rivals.size() == 1 && !may_be_nan) ranges[rivals[0]].low = 1;
    rivals.clear();
    may_be_nan = false;
  });
  hits.elements = ranges;
}

/// Scaling by a power of two is exact in any formula. Outside a definition, so is a correctly
/// rounded op whose exact result is a number of its type. Inside one, an exact quotient by a short
/// scale may also be what a product with the reciprocal gives. By any other, a tie is mere chance.
void settle_exact(const Step& step, Operands operands, Ranges& y) {
  const std::string& name = step.node->name();
  const bool scales = name == "mul" || name == "div";
  if (!(scales || name == "add" || name == "sub") || !is_float(y.dtype) ||
      !step.setting.contract->rounds_to_nearest || step.setting.contract->narrow_arithmetic) {
    return;
  }
  const Elements a = operands[0]->broadcast_to(y.shape);
  const Elements b = operands[1]->broadcast_to(y.shape);
  const Format& format = format_of(y.dtype);
  const auto is_moderate = [&](const Range& x) {
    return x.is_point() && std::abs(x.value) >= 0x1p-100 && std::abs(x.value) <= 0x1p100;
  };
  std::vector<Range> ranges = y.elements.unpacked();
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const Range exact = Range::exactly(ranges[i].value);
    if (!is_moderate(a[i]) || !is_moderate(b[i]) || !is_moderate(exact)) continue;
    int exponent = 0;
    const bool by_two = scales && std::abs(std::frexp(b[i].value, &exponent)) == 0.5;
    const bool as_written = name != "div" && !step.setting.in_definition && y.dtype != DType::f64;
    if ((by_two || as_written) && format.round(exact.value) == exact.value) ranges[i] = exact;
    const double significand = std::ldexp(std::frexp(b[i].value, &exponent), 11);
    const bool by_short = name == "div" && significand == std::floor(significand);
    if (by_short && step.setting.in_definition && format.round(exact.value) == exact.value &&
        std::fma(exact.value, b[i].value, -a[i].value) == 0) {
      const double other = format.round(a[i].value * format.round(1 / b[i].value));
      ranges[i] = exact;
      ranges[i].low = std::min(exact.value, other);
      ranges[i].high = std::max(exact.value, other);
    }
  }
  y.elements = ranges;
}

/// The step on the right values of those operands that are sharp.
void take_pinned(const Step& step, Operands operands, Ranges& result) {
  if (step.node->name() == "either") {
    result.elements = operands[0]->elements;
    return;
  }
  double limit = 0;
  for (const Ranges* x : operands) limit = std::max(limit, sharp_share * rms_of(x->elements));
  if (operands.size() == 1 && result.dtype != DType::boolean && !step.is("order")) limit = 0.5;
  std::vector<Ranges> pinned;
  for (const Ranges* x : operands) {
    std::vector<Range> ranges = x->elements.unpacked();
    for (Range& r : ranges) r = r.is_finite() && r.radius() <= limit ? Range::exactly(r.value) : r;
    pinned.push_back({x->dtype, x->shape, ranges});
  }
  const std::array<const Ranges*, 2> both{&pinned.front(), &pinned.back()};
  (*step.rule)({step.setting, *step.node, Operands(both).first(pinned.size()), result});
}

}  // namespace

void snap_to_grid(Ranges& x, const Contract& contract) {
  if (contract.absolute_step == 0 || !is_float(x.dtype)) return;
  std::vector<Range> ranges = x.elements.unpacked();
  for (Range& y : ranges) y.widen(contract.absolute_step / (contract.rounds_to_nearest ? 2 : 1));
  x.elements = ranges;
}

bool is_jump(const Step& step) {
  static const std::set<std::string_view> jumps{"equal",   "not_equal",     "less",  "less_equal",
                                                "greater", "greater_equal", "floor", "ceil",
                                                "round",   "truncate_mod",  "either"};
  if (step.is("order")) return step.node->attributes.text("gives") != "values";
  if (step.is("cast")) return !is_float(step.graph->type(step.node->outputs[0]).dtype);
  return step.is_primitive() && jumps.contains(step.node->name());
}

double rms_of(const Elements& x) {
  double squares = 0;
  double count = 0;
  for (const double value : std::span(x.planes().value, x.size())) {
    if (!(std::abs(value) < 0x1p500)) continue;
    squares += value * value;
    ++count;
  }
  return std::sqrt(squares / std::max(count, 1.0));
}

void take_step(const Step& step, Operands operands, Ranges& result, const std::uint8_t* marked) {
  if (!step.is_primitive()) result.elements = operands.back()->elements;
  switch (step.kind) {
    case Step::Kind::free_signs:
      return result.elements.free_signs();
    case Step::Kind::allowance:
      return add_allowance(step, operands.first(operands.size() - 1), result);
    case Step::Kind::narrowing:
      return add_narrowing(step, result);
    case Step::Kind::quantising:
      return add_quantising(step, result);
    case Step::Kind::addend:
      return add_addend(step, *operands[0], result);
    case Step::Kind::winograd:
      return add_winograd(step, operands, result);
    case Step::Kind::winner:
      return settle_winners(step, *operands[0], result);
    case Step::Kind::primitive:
      break;
  }
  if (step.setting.jumps == Jumps::pinned && is_jump(step)) {
    take_pinned(step, operands, result);
  } else {
    (*step.rule)({step.setting, *step.node, operands, result, marked});
  }
  if (step.setting.before_rounding) settle_exact(step, operands, result);
  snap_to_grid(result, *step.setting.contract);
}

}  // namespace opdiff
