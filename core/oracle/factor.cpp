#include "oracle/factor.hpp"

#include <map>

#include "oracle/gemm.hpp"

namespace opdiff {
namespace {

// Beside an infinity, only the signs of a finite factor's ends and value count. So there are 27
// kinds of those, and three special ones.
constexpr int finite_kinds = 27;
constexpr std::array special_values{infinity, -infinity, not_a_number};

int sign_code(double x) { return x < 0 ? 0 : x == 0 ? 1 : 2; }

Range one_of_kind(int kind) {
  if (kind >= finite_kinds) return Range::exactly(special_values[kind - finite_kinds]);
  constexpr std::array lows{-2.0, 0.0, 0.5};
  return {(kind / 3 % 3) - 1.0, lows[kind / 9], -lows[2 - (kind % 3)]};
}

/// The kinds of a factor's elements, line by line.
struct Kinds {
  explicit Kinds(const Factor& f)
      : kinds(f.x.size()), specials(f.tame.size()), largest(f.tame.size()) {
    for (std::size_t i = 0; i < f.x.size(); ++i) {
      const std::size_t line = i / f.across % specials.size();
      const std::size_t k = i / f.along % f.length;
      const Range r = f.x[i];
      std::uint8_t& kind = kinds[(line * f.length) + k];
      if (r.is_finite()) {
        kind = (9 * sign_code(r.low)) + (3 * sign_code(r.value)) + sign_code(r.high);
        largest[line] = std::max({largest[line], -r.low, r.high});
      } else if (std::isnan(r.value) ? !r.has_numbers() : r.is_point() && r.low == r.value) {
        kind = finite_kinds + (r.value > 0 ? 0 : r.value < 0 ? 1 : 2);
        specials[line][kind - finite_kinds].push_back(k);
      } else {
        largest[line] = infinity;
      }
    }
  }

  std::vector<std::uint8_t> kinds;
  /// For each special kind, its places.
  std::vector<std::array<std::vector<std::size_t>, special_values.size()>> specials;
  std::vector<double> largest;  ///< of the other elements. Infinite if one of them may be special
};

/// For each special kind, a bit for each kind that it is multiplied by.
using Meetings = std::array<std::uint32_t, special_values.size()>;

void add_meetings(const Kinds& own, std::size_t line, const std::uint8_t* others, Meetings& met) {
  for (std::size_t special = 0; special < met.size(); ++special) {
    std::uint32_t bits = met[special];
    for (const std::size_t k : own.specials[line][special]) bits |= 1U << others[k];
    met[special] = bits;
  }
}

Range sum_of(const Meetings& met, const Summation& summation) {
  std::vector<Range> terms;
  for (std::size_t special = 0; special < met.size(); ++special) {
    for (std::uint32_t bits = met[special]; bits != 0; bits &= bits - 1) {
      terms.push_back(
          term_of(Range::exactly(special_values[special]), one_of_kind(std::countr_zero(bits))));
    }
  }
  return summation(std::span<const Range>(terms));
}

}  // namespace

Factor::Factor(Elements seen, std::size_t lines, std::size_t length, bool by_columns)
    : x(std::move(seen)),
      length(length),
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
  const auto within = [&](const double* numbers, double least, double largest) {
    return are_zero_or_within({numbers, x.size()}, least, largest, false);
  };
  moderate = are_moderate({p.value, x.size()}, Product::Terms::rough_squares);
  const bool are_tame =
      (moderate && x.are_all_usual()) ||
      (within(p.value, 0x1p-199, 0x1p198) && !x.has_flag(Planes::nan_flag) &&
       (p.are_points() || (within(p.low, 0, 0x1p198) && within(p.high, 0, 0x1p198))));
  for (std::size_t i = 0; i < x.size() && !are_tame; ++i) {
    const double size = std::abs(p.value[i]);
    const bool unbounded = p.high[i] - p.low[i] >= 0x1p200;
    const bool is_wild = !(size < 0x1p200) || (size <= 0x1p-200 && size != 0) ||
                         !(unbounded || p.get(i).is_finite());
    if (unbounded) lost[i / across % lines] = 1;
    if (is_wild) tame[i / across % lines] = 0;
  }
  if (p.are_points() || (std::equal(p.value, p.value + x.size(), p.low) &&
                         std::equal(p.value, p.value + x.size(), p.high))) {
    return;
  }
  radius.resize(x.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    radius[i] = std::max(p.value[i] - p.low[i], p.high[i] - p.value[i]);
}

Range term_of(const Range& a, const Range& b) {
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

void set_special_products(const Factor& a, const Factor& b, const Summation& summation,
                          const Planes& out, Marks& done) {
  if (std::ranges::count(a.tame, 0) + std::ranges::count(b.tame, 0) == 0) return;
  const Kinds left(a);
  const Kinds right(b);
  const auto terms = static_cast<double>(a.length);
  const double room =
      summation.arithmetic().format.largest / (2 * terms * (1 + (terms * summation.roundoff())));
  std::map<Meetings, Range> sums;
  for (std::size_t i = 0, at = 0; i < a.tame.size(); ++i) {
    for (std::size_t j = 0; j < b.tame.size(); ++j, ++at) {
      // If the finite terms cannot overflow, they change nothing.
      if (done[at] != 0 || !(left.largest[i] * right.largest[j] < room)) continue;
      Meetings met{};
      add_meetings(left, i, &right.kinds[j * a.length], met);
      add_meetings(right, j, &left.kinds[i * a.length], met);
      if (met == Meetings{}) continue;
      const auto [sum, is_new] = sums.try_emplace(met);
      if (is_new) sum->second = sum_of(met, summation);
      out.set(at, sum->second);
      done[at] = 1;
    }
  }
}

}  // namespace opdiff
