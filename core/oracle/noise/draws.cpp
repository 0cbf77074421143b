#include "oracle/noise/draws.hpp"

#include "tensor/random.hpp"
#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/noise/draws.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<std::uint32_t, D> d_word;
constexpr hn::Rebind<std::int32_t, D> d_signed;
using Word = hn::Vec<decltype(d_word)>;

HWY_INLINE Word word(std::uint64_t bits) {
  return hn::Set(d_word, static_cast<std::uint32_t>(bits));
}

/// In [-1/2, 1/2), from a hash of `x` and `key`.
HWY_INLINE V centred(Word x, std::uint64_t key) {
  x = hn::Xor(x * word(0x9e3779b1), word(key));
  x = hn::Xor(x, hn::ShiftRight<16>(x)) * word(0x7feb352d);
  x = hn::Xor(x, hn::ShiftRight<15>(x)) * word(0x846ca68b);
  return hn::PromoteTo(d, hn::BitCast(d_signed, x)) * all(0x1p-32);
}

HWY_INLINE Word places(std::size_t first) { return hn::Iota(d_word, 0) + word(first); }

/// This many bits of the fraction. Values that differ only in sign or by a power of two round
/// alike.
HWY_INLINE Word leading_bits(V x, int fraction_bits) {
  const auto fraction = hn::ShiftLeft<12>(hn::BitCast(d_bits, x));
  return hn::TruncateTo(d_word, hn::ShiftRightSame(fraction, 64 - fraction_bits));
}

HWY_INLINE double sign_of(std::uint64_t key, std::uint64_t which) {
  return (random_bits(key, which) & 1) != 0 ? 1 : -1;
}

HWY_INLINE V overflowed(const Draw& draw, V y, V right, V error, double largest, V otherwise) {
  if (!draw.is_extreme()) return otherwise;
  const V most = hn::Abs(y) + (all(reach_in_deviations) * hn::Abs(y - right)) + error;
  return pick(most > all(largest), hn::CopySign(all(infinity), y), otherwise);
}

}  // namespace

void add_errors(const Draw& draw, const Errors& errors) {
  const V own = all(errors.own * std::sqrt(6.0));
  const V outward = all(errors.shared * sign_of(draw.key, 0) * std::sqrt(0.5));
  const V upward = all(errors.shared * sign_of(draw.key, 1) * std::sqrt(0.5));
  const V lean = all(sign_of(draw.key, 2));
  for (std::size_t i = 0; i < draw.count; i += width) {
    const V y = hn::LoadU(d, draw.from + i);
    const V right = hn::LoadU(d, draw.right + i);
    const V size = hn::LoadU(d, errors.size + i);
    const V away = (own * centred(leading_bits(right, 32), draw.key >> 32)) + outward;
    V error = size * ((own * centred(places(i), draw.key)) +
                      pick(right < all(0), hn::Neg(away), away) + upward);
    if (errors.bias != nullptr) error = error + (lean * hn::LoadU(d, errors.bias + i));
    const V moved = pick(size == all(infinity), y, y + error);
    hn::StoreU(overflowed(draw, y, right, size, errors.largest, moved), d, draw.to + i);
  }
}

void round_at_random(const Draw& draw, const Grid& grid) {
  const Format& format = grid.format;
  const bool is_true = draw.member < members_on_true_grid;
  const double stretch =
      grid.is_scaled && !is_true ? 0.5 + (unit_interval(random_bits(draw.key, 3)) / 2) : 1;
  const V lean = all(grid.to_nearest ? 0 : 0.5 * sign_of(draw.key, 4));
  const V chance = all(is_true ? 0 : 1);
  const double largest = grid.is_scaled ? infinity : format.largest;
  for (std::size_t i = 0; i < draw.count; i += width) {
    const V y = hn::LoadU(d, draw.from + i);
    const V right = hn::LoadU(d, draw.right + i);
    const V step = hn::Max(ulp(format, y), ulp(format, y * all(stretch)) * all(1 / stretch));
    const V shift = chance * centred(leading_bits(right, format.precision - 1), draw.key);
    // Two close values may straddle a real boundary that they straddle in no member.
    const V dither = chance * centred(places(i), draw.key >> 32) * all(1.0 / 3);
    V x = (hn::Round((hn::Abs(y) / step) + shift) - shift + dither + lean) * hn::CopySign(step, y);
    x = pick(hn::Abs(y) < step * all(0.25), draw.is_extreme() ? all(0) : y, x);
    x = overflowed(draw, y, right, all(0), largest, x);
    const M stays = (!is_finite(y)) | ((y == right) & (rounded(format, y) == y));
    hn::StoreU(pick(stays, y, x), d, draw.to + i);
  }
}

void simulate_drift(std::span<const double> a, const double* b, std::size_t stride,
                    std::size_t count, const Format& format, double* drift) {
  constexpr std::size_t vectors = 4;
  for (std::size_t first = 0; first < count; first += vectors * width) {
    const std::size_t used = std::min(vectors, hwy::DivCeil(count - first, width));
    V worst[vectors] = {all(0), all(0), all(0), all(0)};
    for (const std::size_t lanes : {1, 2, 16, 64}) {
      V total[vectors] = {all(0), all(0), all(0), all(0)};
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        V sum[vectors] = {all(0), all(0), all(0), all(0)};
        V exact[vectors] = {all(0), all(0), all(0), all(0)};
        V most[vectors] = {all(0), all(0), all(0), all(0)};
        for (std::size_t k = lane; k < a.size(); k += lanes) {
          for (std::size_t j = 0; j < used; ++j) {
            const V term = all(a[k]) * hn::LoadU(d, b + (k * stride) + first + (j * width));
            exact[j] = exact[j] + term;
            sum[j] = format.precision == 24 ? hn::PromoteTo(d, hn::DemoteTo(d_f32, sum[j] + term))
                                            : rounded(format, sum[j] + term);
            const V error = hn::Abs(sum[j] - exact[j]);
            most[j] = pick(error > most[j], error, most[j]);
          }
        }
        for (std::size_t j = 0; j < used; ++j) total[j] = total[j] + most[j];
      }
      const V share = all(1 / std::sqrt(static_cast<double>(lanes)));
      for (std::size_t j = 0; j < used; ++j) worst[j] = hn::Max(worst[j], total[j] * share);
    }
    for (std::size_t j = 0, at = first; j < used; ++j, at += width)
      hn::StoreN(worst[j], d, drift + at, count - at);
  }
}

void simulate_truncation(std::span<const double> a, const double* b, std::size_t stride,
                         std::size_t count, double step, double* lost) {
  for (std::size_t first = 0; first < count; first += width) {
    V sum = all(0);
    V cut = all(0);
    for (std::size_t k = 0; k < a.size(); ++k) {
      const V term = all(a[k]) * hn::LoadU(d, b + (k * stride) + first);
      sum = sum + term;
      const V grid = hn::Max(binade(sum) * all(step), all(0x1p-1000));
      const V rest = term - (hn::Trunc(term / grid) * grid);
      cut = cut + pick(is_finite(rest), rest, all(0));
    }
    hn::StoreN(hn::Abs(cut), d, lost + first, count - first);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(add_errors);
HWY_EXPORT(round_at_random);
HWY_EXPORT(simulate_drift);
HWY_EXPORT(simulate_truncation);

void add_errors(const Draw& draw, const Errors& errors) {
  HWY_DYNAMIC_DISPATCH(add_errors)(draw, errors);
}

void round_at_random(const Draw& draw, const Grid& grid) {
  HWY_DYNAMIC_DISPATCH(round_at_random)(draw, grid);
}

void simulate_drift(std::span<const double> a, const double* b, std::size_t stride,
                    std::size_t count, const Format& format, double* drift) {
  HWY_DYNAMIC_DISPATCH(simulate_drift)(a, b, stride, count, format, drift);
}

void simulate_truncation(std::span<const double> a, const double* b, std::size_t stride,
                         std::size_t count, double step, double* lost) {
  HWY_DYNAMIC_DISPATCH(simulate_truncation)(a, b, stride, count, step, lost);
}

}  // namespace opdiff
#endif
