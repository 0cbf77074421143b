#include "oracle/rules.hpp"
#include "oracle/summation.hpp"
#include "oracle/wide.hpp"

namespace opdiff {
namespace {

Shape axes_of(const Node& reduction) {
  const Attributes& a = reduction.attributes;
  return a.entries().contains("axes") ? a.integers("axes") : Shape{a.integer("axis")};
}

/// An operand as `outer` blocks, each of `terms` rows of `inner` elements.
struct Blocks {
  Elements x;
  std::size_t outer = 1;
  std::size_t terms = 1;
  std::size_t inner = 1;
};

/// `inner` is 1 unless `keep_inner`, and the reduced axes are neighbours, before a long stretch.
Blocks blocks_of(const Evaluation& e, bool keep_inner) {
  const Ranges& x = *e.operands[0];
  const Shape& axes = e.node.attributes.integers("axes");
  Blocks blocks{x.elements};
  bool neighbours = true;
  for (std::int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    const std::size_t size = x.shape[axis];
    const bool reduced = contains(axes, axis);
    if (reduced && size != 1 && blocks.inner != 1) neighbours = false;
    (reduced ? blocks.terms : blocks.terms == 1 ? blocks.outer : blocks.inner) *= size;
  }
  if (neighbours && (blocks.inner == 1 || (keep_inner && blocks.inner >= widest_vector)))
    return blocks;
  return {x.elements.viewed(rows_of_reduction(x.shape, e.node)), e.size(), blocks.terms};
}

/// Sets each result that is not `done` to `join` of its terms.
template <class Join>
void finish_slowly(const Blocks& b, const std::vector<std::uint8_t>& done, Elements& result,
                   Join join) {
  const auto terms = static_cast<std::int64_t>(b.terms);
  const auto inner = static_cast<std::int64_t>(b.inner);
  for (std::int64_t i = 0; i < std::ssize(done); ++i) {
    if (done[i] != 0) continue;
    const std::int64_t first = (i / inner * terms * inner) + (i % inner);
    result.planes().set(
        i, join(inner == 1 ? b.x.part(first, terms) : b.x.viewed({{terms}, {inner}, first})));
  }
}

void sum_rule(const Evaluation& e) {
  Elements& result = e.result.elements = {e.size(), Elements::Form::intervals};
  if (result.empty()) return;
  const Summation summation(e.setting, e.result.dtype);
  const Blocks b = blocks_of(e, true);
  std::vector<std::uint8_t> done(result.size());
  const Summation plain(e.marked != nullptr ? e.setting.of_the_rest() : e.setting, e.result.dtype);
  // Tallies in f64 are not exact enough for f64 itself.
  if (!plain.simulates() && plain.arithmetic().computed_in != DType::f64)
    add_up(plain, b.x.planes(), {b.outer, b.terms, b.inner}, result.planes(), done.data());
  result.seal();
  finish_slowly(b, done, result, plain);
  if (e.marked == nullptr) return;
  for (std::size_t i = 0; i < done.size(); ++i) done[i] = 1 - e.marked[i];
  finish_slowly(b, done, result, summation);
}

/// The largest of the terms times `sign`, times `sign`.
Range extremum(const Elements& terms, double sign, const Arithmetic& arithmetic) {
  const Format& format = arithmetic.format;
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

Rule extremum_rule(double sign) {
  return [sign](const Evaluation& e) {
    Elements& result = e.result.elements = {e.size(), Elements::Form::intervals};
    if (result.empty()) return;
    const Arithmetic arithmetic(e.setting, e.result.dtype, false);
    const Blocks b = blocks_of(e, false);
    std::vector<std::uint8_t> done(result.size());
    find_extrema(sign, b.x.planes(), b.outer, b.terms, result.planes(), done.data());
    finish_slowly(b, done, result,
                  [&](const Elements& terms) { return extremum(terms, sign, arithmetic); });
  };
}

/// Relative errors add up. Where some order would overflow or underflow, anything is right.
class RunningProduct {
 public:
  explicit RunningProduct(const Arithmetic& arithmetic) : arithmetic_(arithmetic) {}

  void multiply(const Range& operand) {
    const Range t = arithmetic_.read(operand);
    is_nan_ = is_nan_ || (!t.has_numbers() && !arithmetic_.spoils(t));
    finite_ = finite_ && t.is_finite();
    value_.multiply(t.value);
    widest_.multiply(std::abs(t.value) + t.radius());
    most_ *= std::max(std::abs(t.value) + t.radius(), 1.0);
    if (t.value != 0) least_ *= std::min(std::abs(t.value), 1.0);
    ++count_;
  }

  Range range() const {
    if (is_nan_) return Range::exactly(not_a_number);
    const Format& format = arithmetic_.format;
    const double right = value_.value();
    const double growth = std::expm1(count_ * arithmetic_.roundoff);
    if (!finite_ || most_ * (1 + growth) > format.largest) return Range::anything(right);
    double error = widest_.value() - std::abs(right) + (widest_.value() * growth);
    if (least_ < 2 * format.least_normal) error += most_ * format.least_normal * count_;
    Range y{right, right, right, false, true};
    y.widen(error);
    arithmetic_.store(y);
    return y;
  }

 private:
  const Arithmetic& arithmetic_;
  WideProduct value_;
  WideProduct widest_;  ///< the product of |t| + its radius
  double most_ = 1;     ///< the largest partial product in any order
  double least_ = 1;    ///< the smallest that is not zero
  double count_ = 0;
  bool finite_ = true;
  bool is_nan_ = false;
};

void prod_rule(const Evaluation& e) {
  Elements& result = e.result.elements = {e.size(), Elements::Form::intervals};
  const Arithmetic arithmetic(e.setting, e.result.dtype, e.setting.contract->narrow_sums);
  finish_slowly(blocks_of(e, true), std::vector<std::uint8_t>(result.size()), result,
                [&](const Elements& terms) {
                  RunningProduct product(arithmetic);
                  for (const Range& term : terms) product.multiply(term);
                  return product.range();
                });
}

void cumsum_rule(const Evaluation& e) {
  const Summation summation(e.setting, e.result.dtype);
  map_rows(e, [&](const Elements& row, const Planes& out) { summation.prefixes(row, out); });
}

void cumprod_rule(const Evaluation& e) {
  const Arithmetic arithmetic(e.setting, e.result.dtype, e.setting.contract->narrow_sums);
  map_rows(e, [&](const Elements& row, const Planes& out) {
    RunningProduct product(arithmetic);
    for (std::size_t i = 0; i < row.size(); ++i) {
      product.multiply(row[i]);
      out.set(i, product.range());
    }
  });
}

void scatter_add_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  const Elements& indices = e.operands[1]->elements;
  const std::int64_t axis = e.node.attributes.integer("axis");
  const std::int64_t size = x.shape[axis];
  const std::int64_t inner = element_count(sizes_of(x.shape, axis + 1));
  std::vector<Shape> sources(size);
  for (std::int64_t j = 0; j < std::ssize(indices); ++j) {
    const std::int64_t place = place_of(indices[j], size);
    const auto span = place >= 0 ? std::pair(place, place) : places_of(indices[j], size, 1 << 12);
    if (!span) {
      e.result.elements = std::vector(e.size(), Range::anything(not_a_number));
      return;
    }
    for (std::int64_t each = span->first; each <= span->second; ++each) sources[each].push_back(j);
  }
  const Summation summation(e.setting, e.result.dtype);
  e.result.elements = {e.size(), Elements::Form::intervals};
  std::vector<Range> terms;
  for (std::int64_t i = 0; i < std::ssize(x.elements); ++i) {
    const std::int64_t block = i / inner / size * std::ssize(indices);
    terms = {x.elements[i]};
    for (const std::int64_t j : sources[i / inner % size]) {
      Range& term =
          terms.emplace_back(e.operands[2]->elements[((block + j) * inner) + (i % inner)]);
      if (indices[j].is_point()) continue;
      // It may go to another place.
      term.include(0);
      if (indices[j].value != static_cast<double>(i / inner % size)) term.value = 0;
    }
    e.result.elements.planes().set(i, summation(std::span<const Range>(terms)));
  }
}

}  // namespace

void map_rows(const Evaluation& e, const std::function<void(const Elements&, const Planes&)>& map) {
  const Ranges& x = *e.operands[0];
  const Layout view = rows_of_reduction(x.shape, e.node);
  const Elements rows = x.elements.viewed(view);
  const std::size_t length = row_length(x.shape, e.node);
  Elements results(rows.size(), Elements::Form::intervals);
  for (std::size_t first = 0; first < rows.size(); first += length)
    map(rows.part(first, length), results.planes().from(first));
  results.seal();
  const Shape order = order_with_last(std::ssize(x.shape), axes_of(e.node));
  e.result.elements = results.viewed(Layout::dense(view.shape).transposed(inverse_order(order)));
}

Layout rows_of_reduction(const Shape& x, const Node& reduction) {
  return Layout::dense(x).transposed(order_with_last(std::ssize(x), axes_of(reduction)));
}

std::int64_t row_length(const Shape& x, const Node& reduction) {
  std::int64_t length = 1;
  for (const std::int64_t axis : axes_of(reduction)) length *= x[axis];
  return length;
}

Rules reduction_rules() {
  return {
      {"sum", sum_rule},
      {"max", extremum_rule(1)},
      {"min", extremum_rule(-1)},
      {"prod", prod_rule},
      {"cumsum", cumsum_rule},
      {"cumprod", cumprod_rule},
      {"scatter_add", scatter_add_rule},
  };
}

}  // namespace opdiff
