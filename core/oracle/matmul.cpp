// A matrix product is a sum for each element. Where all is finite, the sums' tallies are
// themselves matrix products.

#include "oracle/gemm.hpp"
#include "oracle/rules.hpp"
#include "oracle/summation.hpp"

namespace opdiff {
namespace {

using Numbers = std::vector<double>;

/// `bits` is how many bits of each significand the multiplier keeps.
Elements as_read(const Elements& x, const Arithmetic& arithmetic, int bits) {
  const auto is_kept = [&](const Range& r) {
    const Range seen = arithmetic.read(r);
    return seen.low == r.low && seen.high == r.high;
  };
  const bool usual = arithmetic.format.least_normal <= Planes::least_usual && x.are_all_usual();
  if (bits >= 24 && (usual || std::ranges::all_of(x, is_kept))) return x;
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

/// A matrix as the multiplier sees it. Its lines, which are the rows of the left one and the
/// columns of the right one, are the vectors of the dot products.
struct Factor {
  Factor(Elements seen, std::size_t lines, std::size_t length, bool by_columns)
      : x(std::move(seen)),
        across(by_columns ? 1 : length),
        along(by_columns ? lines : 1),
        whole(lines, 1),
        tame(lines, 1),
        lost(lines) {
    const Planes p = x.planes();
    for (std::size_t line = 0; line < lines; ++line) {
      for (std::size_t k = 0; k < length && whole[line] != 0; ++k) {
        const Range r = at(line, k);
        if (!r.is_point() || std::rint(r.value) != r.value) whole[line] = 0;
      }
    }
    moderate = are_moderate({p.value, x.size()});
    const bool usual = moderate && x.are_all_usual();
    for (std::size_t i = 0; i < x.size() && !usual; ++i) {
      // Squares of products of such numbers stay within f64.
      const double size = std::abs(p.value[i]);
      const std::size_t line = by_columns ? i % lines : i / length;
      const bool unbounded = p.high[i] - p.low[i] >= 0x1p200;
      if (unbounded) lost[line] = 1;
      if (!(size < 0x1p200) || (size <= 0x1p-200 && size != 0) ||
          !(unbounded || p.get(i).is_finite())) {
        tame[line] = 0;
      }
    }
    if (p.are_points()) return;
    radius.resize(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      radius[i] = std::max(p.value[i] - p.low[i], p.high[i] - p.value[i]);
    if (std::ranges::all_of(radius, [](double r) { return r == 0; })) radius.clear();
  }

  Range at(std::size_t line, std::size_t k) const { return x[(line * across) + (k * along)]; }
  const double* values() const { return x.planes().value; }

  Elements x;
  std::size_t across;
  std::size_t along;
  Numbers whole;  ///< by line, 0 or 1
  std::vector<std::uint8_t> tame;
  std::vector<std::uint8_t> lost;  ///< by line: some range in it has no bound
  Numbers radius;                  ///< empty if all are 0
  bool moderate = false;
};

Range term(const Range& a, const Range& b) {
  Range t{a.value * b.value};
  t.may_be_nan = a.may_be_nan || b.may_be_nan;
  if (!a.has_numbers() || !b.has_numbers()) return t;
  for (const double x : {a.low, a.high, std::clamp(0.0, a.low, a.high)}) {
    for (const double y : {b.low, b.high, std::clamp(0.0, b.low, b.high)}) t.include(x * y);
  }
  // A product that underflowed in f64 is still not exactly zero.
  if (t.value == 0 && a.value != 0 && b.value != 0) t.widen(0x1p-1074);
  return t;
}

/// Sets the results whose lines are tame and whose sums cannot overflow, and marks them as `done`.
void multiply(const Factor& a, const Factor& b, std::size_t length, const Summation& summation,
              const Planes& out, std::vector<std::uint8_t>& done) {
  using Terms = Product::Terms;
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
  add(a.values(), b.values(), a.moderate && b.moderate ? Terms::rough_squares : Terms::squares,
      squares);
  Numbers magnitudes;
  if (summation.needs_magnitude(terms) ||
      (std::ranges::count(a.whole, 1) > 0 && std::ranges::count(b.whole, 1) > 0)) {
    magnitudes.resize(rows * columns);
    add(a.values(), b.values(), Terms::magnitudes, magnitudes.data());
  }
  Numbers carried(a.radius.empty() && b.radius.empty() ? 0 : rows * columns);
  if (!b.radius.empty()) add(a.values(), b.radius.data(), Terms::magnitudes, carried.data());
  if (!a.radius.empty()) {
    Numbers widest = b.radius;
    widest.resize(b.x.size());
    for (std::size_t i = 0; i < widest.size(); ++i) widest[i] += std::abs(b.values()[i]);
    add(a.radius.data(), widest.data(), Terms::as_they_are, carried.data());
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
    const double* reach = carried.empty() ? nullptr : &carried[first];
    for (std::size_t j = 0; j < columns; ++j) {
      most[j] = magnitudes.empty() ? root * norm[j] : magnitudes[first + j];
      done[first + j] = a.tame[i] & b.tame[j] & (2 * most[j] < arithmetic.format.largest ? 1 : 0);
    }
    summation.bound({value + first, reach, reach, most.data(), norm.data(),
                     a.whole[i] != 0 ? b.whole.data() : nullptr},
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
  Setting simulating = e.setting;
  simulating.sums = Sums::simulated;
  const Summation sampling(simulating, dtype);
  std::size_t samples = e.setting.sums == Sums::sampled ? (sampled_terms / (length + 1)) + 1 : 0;
  std::vector<Range> terms;
  for (std::int64_t index = 0, count = element_count(batch); index < count; ++index) {
    const Factor a = factor(*e.operands[0], index, rows, false);
    const Factor b = factor(*e.operands[1], index, columns, true);
    const Planes out = e.result.elements.planes().from(index * rows * columns);
    std::vector<std::uint8_t> done(rows * columns);
    if (e.setting.sums != Sums::simulated) multiply(a, b, length, summation, out, done);
    const std::size_t sampled = std::min(samples, done.size());
    samples -= sampled;
    std::fill_n(done.begin(), sampled, 0);
    for (auto next = done.begin(); (next = std::find(next, done.end(), 0)) != done.end(); ++next) {
      const std::size_t i = next - done.begin();
      terms.resize(length);
      for (std::size_t k = 0; k < length; ++k)
        terms[k] = term(a.at(i / columns, k), b.at(i % columns, k));
      out.set(i, (i < sampled ? sampling : summation)(terms));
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
