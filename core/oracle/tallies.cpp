#include "oracle/summation.hpp"

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/tallies.cpp"
#include <hwy/foreach_target.h>

#include "oracle/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

/// A sum in each lane. Its magnitude turns NaN at a term that the general rule must take.
struct Running {
  V value, below, above, magnitude, squares;
  V fraction;  ///< not 0 once a term is not exactly an integer

  HWY_INLINE static Running start() { return {all(0), all(0), all(0), all(0), all(0), all(0)}; }

  HWY_INLINE void add(const Arithmetic& a, const Planes& x, std::size_t i, std::size_t lanes) {
    V t = hn::LoadU(d, x.value + i);
    V low = hn::LoadU(d, x.low + i);
    V high = hn::LoadU(d, x.high + i);
    if (lanes < width || !are_usual(flags_at(x, i)) ||
        a.format.least_normal > Planes::least_usual) {
      const auto subnormal = [&](V end) HWY_ATTR {
        return (hn::Abs(end) < all(a.format.least_normal)) & !is_zero(end);
      };
      const M wanted = hn::FirstN(d, lanes);
      const M refused = subnormal(low) | subnormal(high) | !load(x, i).is_finite();
      magnitude = pick(wanted & refused, all(not_a_number), magnitude);
      t = hn::IfThenElseZero(wanted, t);
      low = hn::IfThenElseZero(wanted, low);
      high = hn::IfThenElseZero(wanted, high);
    }
    value = value + t;
    below = below + (t - low);
    above = above + (high - t);
    magnitude = magnitude + hn::Abs(t);
    squares = squares + (t * t);
    if (!a.setting.in_definition) fraction = fraction + hn::Abs(t - hn::Round(t)) + (high - low);
  }
};

/// The fields of `Running`, for some sums.
class Columns {
 public:
  static constexpr std::size_t most = 256;

  HWY_INLINE void put(const Running& r, std::size_t i) {
    std::size_t field = 0;
    for (const V v : {r.value, r.below, r.above, r.magnitude, r.squares, r.fraction})
      hn::StoreU(v, d, &fields_[field++][i]);
  }

  HWY_INLINE Running get(std::size_t i) const {
    const auto at = [&](std::size_t field) HWY_ATTR { return hn::LoadU(d, &fields_[field][i]); };
    return {at(0), at(1), at(2), at(3), at(4), at(5)};
  }

  /// Adds up the eight sums from `first` on, in a fixed order, and puts that in their first place.
  void join(std::size_t first) {
    for (auto& field : fields_) {
      const double* x = &field[first];
      field[first] = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
    }
  }

  void finish(const Summation& summation, std::size_t terms, std::size_t sums, const Planes& out,
              std::uint8_t* done) {
    auto& [value, below, above, magnitude, norm, whole] = fields_;
    const double largest = summation.arithmetic().format.largest;
    for (std::size_t i = 0; i < sums; ++i) {
      done[i] = 2 * (magnitude[i] + below[i] + above[i]) < largest ? 1 : 0;
      norm[i] = std::sqrt(norm[i]);
      whole[i] = whole[i] == 0 ? 1 : 0;
    }
    summation.bound({value, below, above, magnitude, norm, whole}, static_cast<double>(terms), sums,
                    out);
  }

 private:
  double fields_[6][most + widest_vector];
};

/// Each row is added in eight lanes, whatever the width of a vector.
void add_rows(const Arithmetic& arithmetic, const Planes x, std::size_t terms, std::size_t rows,
              Columns& columns) {
  const Arithmetic a = arithmetic;
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t lane = 0; lane < widest_vector; lane += width) {
      Running sum = Running::start();
      for (std::size_t k = lane; k < terms; k += widest_vector)
        sum.add(a, x, (row * terms) + k, terms - k);
      columns.put(sum, row + lane);
    }
    columns.join(row);
  }
}

void add_columns(const Arithmetic& arithmetic, const Planes x, std::size_t terms,
                 std::size_t stride, std::size_t count, Columns& columns) {
  const Arithmetic a = arithmetic;
  constexpr std::size_t band = 2;
  for (std::size_t i = 0; i < count; i += width) columns.put(Running::start(), i);
  for (std::size_t top = 0; top < terms; top += band) {
    for (std::size_t i = 0; i < count; i += width) {
      Running sum = columns.get(i);
      for (std::size_t k = top; k < std::min(top + band, terms); ++k)
        sum.add(a, x, (k * stride) + i, width);
      columns.put(sum, i);
    }
  }
}

}  // namespace

void add_up(const Summation& summation, const Planes& x, std::array<std::size_t, 3> sizes,
            const Planes& out, std::uint8_t* done) {
  const auto [outer, terms, inner] = sizes;
  Columns columns;
  for (std::size_t first = 0; first < outer * inner;) {
    const std::size_t left = inner == 1 ? outer - first : inner - (first % inner);
    const std::size_t sums = std::min(left, Columns::most);
    const Planes from = x.from((first / inner * terms * inner) + (first % inner));
    if (inner == 1) {
      add_rows(summation.arithmetic(), from, terms, sums, columns);
    } else {
      add_columns(summation.arithmetic(), from, terms, inner, sums, columns);
    }
    columns.finish(summation, terms, sums, out.from(first), done + first);
    first += sums;
  }
}

void find_extrema(double sign, const Planes& x, std::size_t rows, std::size_t terms,
                  const Planes& out, std::uint8_t* done) {
  if (terms < widest_vector) return;
  const V s = all(sign);
  for (std::size_t row = 0; row < rows; ++row) {
    V value = all(-infinity);
    V low = value;
    V high = value;
    std::uint64_t flags = 0;
    for (std::size_t k = 0; k < terms; k += width) {
      // The last vector takes some terms again.
      const std::size_t i = (row * terms) + std::min(k, terms - width);
      flags |= flags_at(x, i);
      value = hn::Max(value, s * hn::LoadU(d, x.value + i));
      low = hn::Max(low, s * hn::LoadU(d, x.low + i));
      high = hn::Max(high, s * hn::LoadU(d, x.high + i));
    }
    // Infinities and zeros need no more care here, as long as the extreme is neither.
    const double least = hn::ReduceMax(d, sign > 0 ? low : high);
    const double most = hn::ReduceMax(d, sign > 0 ? high : low);
    if (!are_usual(flags) && ((flags & (0x0101010101010101U * Planes::nan_flag)) != 0 ||
                              !(least >= Planes::least_usual || most <= -Planes::least_usual))) {
      continue;
    }
    // Adding zero makes the same zero of both.
    out.set(row, {(sign * hn::ReduceMax(d, value)) + 0.0, sign * hn::ReduceMax(d, low),
                  sign * hn::ReduceMax(d, high), false, true});
    done[row] = 1;
  }
}

void bound(const Summation& summation, const Tallies& t, double first_terms, std::size_t sums,
           const Planes& out) {
  const Arithmetic& a = summation.arithmetic();
  const double u = summation.roundoff();
  const double spacing = std::max(a.format.unit_roundoff, a.setting.truncation);
  const bool only_proven = summation.is_proven();
  V terms = all(first_terms);
  V chance = all(3 * std::sqrt(first_terms) * u);
  for (std::size_t i = 0; i < sums; i += width) {
    if (t.grows) {
      terms = hn::Iota(d, first_terms + static_cast<double>(i));
      chance = all(3) * hn::Sqrt(terms) * all(u);
    }
    const auto at = [&](const double* field) HWY_ATTR {
      return field == nullptr ? all(0) : hn::LoadN(d, field + i, sums - i);
    };
    const V value = at(t.value);
    const V magnitude = at(t.magnitude);
    const V carried = hn::Max(at(t.below), at(t.above));
    const M exact = everywhere(a.is_integer()) | is_zero(magnitude + carried) |
                    (everywhere(!a.setting.in_definition) & !is_zero(at(t.whole)) &
                     (magnitude * all(spacing) <= all(1)));
    const V proven = (terms + all(1)) * all(u) * (magnitude + carried);
    const V peak = hn::Max(at(t.peak), hn::Abs(value)) + carried;
    const V likely = (chance * (peak + at(t.norm))) + (all(2 * a.slack) * at(t.drift));
    V error = only_proven ? proven : pick(likely < proven, likely, proven);
    // What the terms can lose to underflow, unless that vanishes beside the error.
    const M tiny = !(exact | (terms * all(a.format.least_normal) < error * all(0x1p-53)));
    if (any(tiny)) {
      a.setting.met->subnormal = true;
      const double each = a.flushes ? a.format.least_normal : a.least_error;
      error = error + hn::IfThenElseZero(tiny, terms * all(each));
    }
    error = hn::IfThenZeroElse(exact, error);
    Lanes y{value, value - at(t.below) - error, value + at(t.above) + error, everywhere(false),
            everywhere(true)};
    store(a, y);
    save(y, out, i);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(add_up);
HWY_EXPORT(find_extrema);
HWY_EXPORT(bound);

void add_up(const Summation& summation, const Planes& x, std::array<std::size_t, 3> sizes,
            const Planes& out, std::uint8_t* done) {
  HWY_DYNAMIC_DISPATCH(add_up)(summation, x, sizes, out, done);
}

void find_extrema(double sign, const Planes& x, std::size_t rows, std::size_t terms,
                  const Planes& out, std::uint8_t* done) {
  HWY_DYNAMIC_DISPATCH(find_extrema)(sign, x, rows, terms, out, done);
}

void Summation::bound(const Tallies& tallies, double terms, std::size_t sums,
                      const Planes& out) const {
  HWY_DYNAMIC_DISPATCH(bound)(*this, tallies, terms, sums, out);
}

// Neither the value nor the norm exceeds the magnitude, so from 36 terms on, where
// k + 1 > 6 sqrt(k), the likely bound is the smaller.
bool Summation::needs_magnitude(double terms) const {
  return truncates_ || arithmetic_.setting.sums != Sums::quick || terms < 36;
}

}  // namespace opdiff
#endif
