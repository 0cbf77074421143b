// A matrix product is a sum for each element. Where all is finite, the sums' tallies are
// themselves matrix products.

#include "oracle/factor.hpp"
#include "oracle/orders.hpp"
#include "oracle/rules.hpp"
#include "oracle/summation.hpp"

namespace opdiff {
namespace {

using Numbers = std::vector<double>;

/// `bits` is how many bits of each significand the multiplier keeps.
Elements as_read(const Elements& x, const Arithmetic& arithmetic, int bits) {
  const bool usual = arithmetic.format.least_normal <= Planes::least_usual && x.are_all_usual();
  const auto has_subnormals = [&](const double* ends) {
    return !are_zero_or_within({ends, x.size()}, arithmetic.format.least_normal, infinity, true);
  };
  if (bits >= 24 && (usual || !(has_subnormals(x.planes().low) || has_subnormals(x.planes().high))))
    return x;
  const auto is_kept = [&](const Range& r) {
    const Range seen = arithmetic.read(r);
    return seen.low == r.low && seen.high == r.high;
  };
  if (bits >= 24 && std::ranges::all_of(x, is_kept)) return x;
  std::vector<Range> ranges = x.unpacked();
  for (Range& r : ranges) {
    r = arithmetic.read(r);
    if (bits >= 24 || !r.is_finite()) continue;
    const double step = std::ldexp(arithmetic.format.ulp(std::max(-r.low, r.high)), 24 - bits);
    r.low = std::floor(r.low / step) * step;
    r.high = std::ceil(r.high / step) * step;
  }
  return ranges;
}

/// Sets the results whose lines are tame and whose sums cannot overflow, and marks them as `done`.
/// If sums are simulated, those of the `marked` results are.
void multiply(const Factor& a, const Factor& b, const Summation& summation,
              const std::uint8_t* marked, const Planes& out, Marks& done) {
  using Terms = Product::Terms;
  const std::size_t length = a.length;
  const std::size_t rows = a.tame.size();
  const std::size_t columns = b.tame.size();
  const auto add = [&](const double* left, const double* right, Terms terms, double* to) {
    accumulate({rows, length, columns, left, right, to}, terms);
  };
  const Arithmetic& arithmetic = summation.arithmetic();
  const auto terms = static_cast<double>(length);
  // The result's own arrays serve as room, until `bound` writes them.
  double* value = out.value;
  double* squares = out.low;
  std::fill_n(value, rows * columns, 0.0);
  std::fill_n(squares, rows * columns, 0.0);
  const bool of_f32 = a.x.planes().are_points() && b.x.planes().are_points() &&
                      !arithmetic.is_integer() && arithmetic.stored.precision <= 24;
  add(a.values(), b.values(), of_f32 ? Terms::of_f32 : Terms::as_they_are, value);
  if (!summation.is_proven()) {
    add(a.values(), b.values(), a.moderate && b.moderate ? Terms::rough_squares : Terms::squares,
        squares);
  }
  Numbers magnitudes;
  if (summation.needs_magnitude(terms) ||
      (std::ranges::count(a.whole, 1) > 0 && std::ranges::count(b.whole, 1) > 0)) {
    magnitudes.resize(rows * columns);
    add(a.values(), b.values(), of_f32 ? Terms::magnitudes_of_f32 : Terms::magnitudes,
        magnitudes.data());
  }
  Numbers carried(a.radius.empty() && b.radius.empty() ? 0 : rows * columns);
  if (!b.radius.empty()) add(a.values(), b.radius.data(), Terms::magnitudes, carried.data());
  if (!a.radius.empty()) {
    Numbers widest = b.radius;
    widest.resize(b.x.size());
    for (std::size_t i = 0; i < widest.size(); ++i) widest[i] += std::abs(b.values()[i]);
    add(a.radius.data(), widest.data(), Terms::as_they_are, carried.data());
  }

  Numbers peaks(summation.simulates() ? rows * columns : 0);
  Numbers drifts(peaks.size());
  if (!peaks.empty()) {
    simulate_orders({rows, length, columns, a.values(), b.values(), peaks.data()},
                    arithmetic.format, arithmetic.setting.sums, marked, drifts.data());
  }

  // A vector written at the end of a row would reach the next, so each row has room of its own.
  const Elements row(columns, Elements::Form::intervals);
  const Planes from = row.planes();
  Numbers norm(columns);
  Numbers most(columns);
  const double root = std::sqrt(terms) * 1.001;
  for (std::size_t i = 0; i < rows; ++i) {
    const std::size_t first = i * columns;
    take_roots({squares + first, columns}, norm.data());
    const auto row_in = [&](const Numbers& x) { return x.empty() ? nullptr : &x[first]; };
    const double* reach = row_in(carried);
    for (std::size_t j = 0; j < columns; ++j) {
      most[j] = magnitudes.empty() ? root * norm[j] : magnitudes[first + j];
      done[first + j] = a.tame[i] & b.tame[j] & (2 * most[j] < arithmetic.format.largest ? 1 : 0);
    }
    summation.bound({value + first, reach, reach, most.data(), norm.data(),
                     a.whole[i] != 0 ? b.whole.data() : nullptr, row_in(peaks), row_in(drifts)},
                    terms, columns, from);
    // Deep in a graph the operands' ranges may have outgrown all numbers. No term can then help.
    for (std::size_t j = 0; j < columns && reach != nullptr; ++j) {
      if ((a.lost[i] | b.lost[j]) != 0 || !(2 * (most[j] + reach[j]) < arithmetic.format.largest))
        from.set(j, Range::anything(value[first + j]));
    }
    std::copy_n(from.low, columns, out.low + first);
    std::copy_n(from.high, columns, out.high + first);
    std::copy_n(from.flags, columns, out.flags + first);
  }
}

Range or_skipped(Range term) {
  term.include(0);
  term.value = 0;
  return term;
}

void matmul_rule(const Evaluation& e) {
  e.result.elements = {e.size(), Elements::Form::intervals};
  if (e.result.elements.empty()) return;
  const Contract& contract = *e.setting.contract;
  const DType dtype = e.result.dtype;
  const DType given = dtype == DType::f32 ? e.setting.f32_means : dtype;
  const Summation summation(e.setting, dtype);
  const int bits = given == DType::f32 ? contract.matmul_bits : 24;
  const Shape batch = batch_of(e.result.shape);

  const std::size_t rows = e.result.shape[batch.size()];
  const std::size_t columns = e.result.shape.back();
  const std::size_t length = e.operands[0]->shape.back();

  const auto factor = [&](const Ranges& x, std::int64_t index, std::size_t lines, bool by_columns) {
    const std::size_t place = matrices_of(x, batch).position(index);
    const Elements matrix = x.elements.part(place * lines * length, lines * length);
    return Factor(as_read(matrix, summation.arithmetic(), bits), lines, length, by_columns);
  };
  const bool is_slow = summation.simulates() && (e.setting.sums == Sums::simulated ||
                                                 summation.arithmetic().computed_in == DType::f64);
  const Summation rest(e.marked != nullptr ? e.setting.of_the_rest() : e.setting, dtype);
  std::optional<Factor> a;
  std::optional<Factor> b;
  std::vector<Range> terms;
  for (std::int64_t index = 0, count = element_count(batch); index < count; ++index) {
    if (!a || e.operands[0]->elements.size() > rows * length)
      a = factor(*e.operands[0], index, rows, false);
    if (!b || e.operands[1]->elements.size() > columns * length)
      b = factor(*e.operands[1], index, columns, true);
    const Planes out = e.result.elements.planes().from(index * rows * columns);
    const std::uint8_t* marked =
        e.marked != nullptr ? e.marked + (index * rows * columns) : nullptr;
    Marks done(rows * columns);
    if (!is_slow || marked != nullptr)
      multiply(*a, *b, is_slow ? rest : summation, marked, out, done);
    for (std::size_t i = 0; is_slow && marked != nullptr && i < done.size(); ++i)
      done[i] &= 1 - marked[i];
    if (!e.setting.skips_zeros) set_special_products(*a, *b, summation, out, done);
    for (auto next = done.begin(); (next = std::find(next, done.end(), 0)) != done.end(); ++next) {
      const std::size_t i = next - done.begin();
      terms.resize(length);
      for (std::size_t k = 0; k < length; ++k) {
        const Range left = a->at(i / columns, k);
        terms[k] = term_of(left, b->at(i % columns, k));
        if (e.setting.skips_zeros && left.value == 0) terms[k] = or_skipped(terms[k]);
      }
      out.set(i, (marked == nullptr || marked[i] != 0 ? summation
                                                      : rest)(std::span<const Range>(terms)));
    }
  }
}

}  // namespace

Ranges matrix_products(const Ranges& a, const Ranges& b, Product::Terms terms) {
  const std::size_t m = a.shape[a.shape.size() - 2];
  const std::size_t k = a.shape.back();
  const std::size_t n = b.shape.back();
  const Shape batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  Ranges c{a.dtype, batch};
  c.shape.insert(c.shape.end(), {a.shape[a.shape.size() - 2], b.shape.back()});
  c.elements = Elements::zeros(element_count(c.shape));
  const double* from = b.elements.planes().value;
  double* to = c.elements.planes().value;
  if (b.shape.size() == 2) {
    accumulate({m * element_count(batch), k, n, a.elements.planes().value, from, to}, terms);
    return c;
  }
  const Layout lefts = matrices_of(a, batch);
  const Layout rights = matrices_of(b, batch);
  for (std::int64_t i = 0; i < element_count(batch); ++i) {
    accumulate({m, k, n, a.elements.planes().value + (lefts.position(i) * m * k),
                from + (rights.position(i) * k * n), to + (i * m * n)},
               terms);
  }
  return c;
}

Rules matmul_rules() { return {{"matmul", matmul_rule}}; }

}  // namespace opdiff
