#include "oracle/rules.hpp"
#include "oracle/summation.hpp"

namespace opdiff {
namespace {

using Terms = std::span<const Range>;

/// Sets each result to `join` of the elements that it stands for.
template <class Join>
void reduce(const Evaluation& e, Join join) {
  if (e.result.elements.empty()) return;
  const Ranges& x = *e.operands[0];
  const Shape order = order_with_last(std::ssize(x.shape), e.node.attributes.integers("axes"));
  const Layout view = Layout::dense(x.shape).transposed(order);
  const std::vector<Range> moved = view.is_dense() ? std::vector<Range>{} : viewed(x, view);
  const Terms all = view.is_dense() ? x.elements : moved;
  const std::size_t count = all.size() / e.result.elements.size();
  for (std::size_t i = 0; i < e.result.elements.size(); ++i) {
    e.result.elements[i] = join(all.subspan(i * count, count));
  }
}

/// The largest of the terms times `sign`, times `sign`.
Range extremum(Terms terms, double sign, const Arithmetic& arithmetic) {
  const Format& format = arithmetic.format();
  const double start = !arithmetic.is_integer() ? -infinity
                       : sign > 0               ? format.lowest
                                                : -format.largest;
  Range y{start, start, start, false, true};
  bool only_nan = false;
  for (const Range& operand : terms) {
    const Range t = arithmetic.read(operand);
    y.value = y.value > sign * t.value || std::isnan(y.value) ? y.value : sign * t.value;
    y.low = std::max(y.low, sign > 0 ? t.low : -t.high);
    y.high = std::max(y.high, sign > 0 ? t.high : -t.low);
    y.may_be_nan |= t.may_be_nan;
    only_nan |= !t.has_numbers();
  }
  if (sign < 0) y = {-y.value, -y.high, -y.low, y.may_be_nan, true};
  if (arithmetic.spoils(y)) return Range::anything(y.value);
  return only_nan ? Range::exactly(not_a_number) : y;
}

Rules::mapped_type extremum_rule(double sign) {
  return [sign](const Evaluation& e) {
    const Arithmetic arithmetic(e.setting, e.result.dtype, false);
    reduce(e, [&](Terms terms) { return extremum(terms, sign, arithmetic); });
  };
}

/// Relative errors add up. Where some order would overflow or underflow, anything is right.
Range product(Terms terms, const Arithmetic& arithmetic) {
  long double value = 1;
  long double widest = 1;  // the product of |t| + its radius
  long double most = 1;    // the largest partial product in any order
  long double least = 1;   // the smallest that is not zero
  bool finite = true;
  for (const Range& operand : terms) {
    const Range t = arithmetic.read(operand);
    if (!t.has_numbers() && !arithmetic.spoils(t)) return Range::exactly(not_a_number);
    finite = finite && t.is_finite();
    value *= t.value;
    widest *= std::abs(t.value) + t.radius();
    most *= std::max(std::abs(t.value) + t.radius(), 1.0);
    if (t.value != 0) least *= std::min(std::abs(t.value), 1.0);
  }
  const Format& format = arithmetic.format();
  const auto right = static_cast<double>(value);
  const double growth = std::expm1(static_cast<double>(terms.size()) * arithmetic.roundoff());
  if (!finite || most * (1 + growth) > format.largest) return Range::anything(right);
  long double error = widest - std::abs(value) + (widest * growth);
  if (least < 2 * format.least_normal) error += most * format.least_normal * terms.size();
  Range y{right, right, right, false, true};
  y.widen(static_cast<double>(error));
  arithmetic.store(y);
  return y;
}

void cumsum_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  const std::int64_t axis = e.node.attributes.integer("axis");
  const Layout view =
      Layout::dense(x.shape).transposed(order_with_last(std::ssize(x.shape), {axis}));
  const std::vector<Range> rows = viewed(x, view);
  const Summation summation(e.setting, e.result.dtype);
  const std::int64_t length = x.shape[axis];
  std::vector<Range> sums;
  std::int64_t index = 0;
  for_each_position(view, [&](std::int64_t position) {
    if (index % length == 0) sums = summation.prefixes(Terms(rows).subspan(index, length));
    e.result.elements[position] = sums[index++ % length];
  });
}

void scatter_add_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  const std::vector<Range>& indices = e.operands[1]->elements;
  const std::int64_t axis = e.node.attributes.integer("axis");
  const std::int64_t size = x.shape[axis];
  const std::int64_t inner = element_count(sizes_of(x.shape, axis + 1));
  std::vector<Shape> sources(size);
  for (std::int64_t j = 0; j < std::ssize(indices); ++j) {
    const std::int64_t place = place_of(indices[j], size);
    if (place < 0) {
      std::ranges::fill(e.result.elements, Range::anything(not_a_number));
      return;
    }
    sources[place].push_back(j);
  }
  const Summation summation(e.setting, e.result.dtype);
  std::vector<Range> terms;
  for (std::int64_t i = 0; i < std::ssize(x.elements); ++i) {
    const std::int64_t block = i / inner / size * std::ssize(indices);
    terms = {x.elements[i]};
    for (const std::int64_t j : sources[i / inner % size]) {
      terms.push_back(e.operands[2]->elements[((block + j) * inner) + (i % inner)]);
    }
    e.result.elements[i] = summation(terms);
  }
}

}  // namespace

Rules reduction_rules() {
  return {
      {"sum", [](const Evaluation& e) { reduce(e, Summation(e.setting, e.result.dtype)); }},
      {"max", extremum_rule(1)},
      {"min", extremum_rule(-1)},
      {"prod",
       [](const Evaluation& e) {
         const Arithmetic arithmetic(e.setting, e.result.dtype, e.setting.contract->narrow_sums);
         reduce(e, [&](Terms terms) { return product(terms, arithmetic); });
       }},
      {"cumsum", cumsum_rule},
      {"scatter_add", scatter_add_rule},
  };
}

}  // namespace opdiff
