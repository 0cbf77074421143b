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

void add_errors(const Draw draw, const Errors errors) {
  const V own = all(errors.own * std::sqrt(6.0));
  const V outward = all(errors.shared * sign_of(draw.key, 0) * std::sqrt(0.5));
  const V upward = all(errors.shared * sign_of(draw.key, 1) * std::sqrt(0.5));
  const V lean = all(sign_of(draw.key, 2));
  for (std::size_t i = 0; i < draw.count; i += width) {
    const V y = hn::LoadU(d, draw.from + i);
    const V right = hn::LoadU(d, draw.right + i);
    const V size = hn::LoadU(d, errors.size + i);
    const V away = (own * centred(leading_bits(right, 32), draw.key >> 32)) + outward;
    V error = size * ((own * centred(places(draw.first + i), draw.key)) +
                      pick(right < all(0), hn::Neg(away), away) + upward);
    if (errors.bias != nullptr) error = error + (lean * hn::LoadU(d, errors.bias + i));
    const V moved = pick(size == all(infinity), y, y + error);
    hn::StoreU(overflowed(draw, y, right, size, errors.largest, moved), d, draw.to + i);
  }
}

void round_at_random(const Draw draw, const Grid grid) {
  const Format format = grid.format;
  const bool is_true = draw.member < members_on_true_grid;
  // A kernel may come here with far less error than a member, and then equal values still round
  // alike. So half of the members take the rounding error of the right value.
  const bool follows_right = draw.member % 4 >= members_on_true_grid;
  const double stretch =
      grid.is_scaled && !is_true ? 0.5 + (unit_interval(random_bits(draw.key, 3)) / 2) : 1;
  const V lean = all(grid.to_nearest ? 0 : 0.5 * sign_of(draw.key, 4));
  const V chance = all(is_true ? 0 : 1);
  const double largest = grid.is_scaled ? infinity : format.largest;
  for (std::size_t i = 0; i < draw.count; i += width) {
    const V y = hn::LoadU(d, draw.from + i);
    const V right = hn::LoadU(d, draw.right + i);
    if (every(is_zero(y) & is_zero(right))) {
      hn::StoreU(y, d, draw.to + i);
      continue;
    }
    const V step = hn::Max(ulp(format, y), ulp(format, y * all(stretch)) * all(1 / stretch));
    const V shift = chance * centred(leading_bits(right, format.precision - 1), draw.key);
    // Two close values may straddle a real boundary that they straddle in no member.
    const V dither = chance * centred(places(draw.first + i), draw.key >> 32) * all(1.0 / 3);
    const V steps = hn::Abs(y) / step;
    const V right_steps = hn::Abs(right) / step;
    const V phase = follows_right ? pick(right_steps < all(0x1p32), right_steps, steps) : steps;
    V x = (hn::Round(phase + shift) - shift + (steps - phase) + dither + lean) *
          hn::CopySign(step, y);
    x = pick(hn::Abs(y) < step * all(0.25), draw.is_extreme() ? all(0) : y, x);
    x = overflowed(draw, y, right, all(0), largest, x);
    const M stays = (!is_finite(y)) | ((y == right) & (rounded(format, y) == y));
    hn::StoreU(pick(stays, y, x), d, draw.to + i);
  }
}

void measure_spread(const double* right, std::span<const double* const> members, std::size_t count,
                    double* sigma) {
  for (std::size_t i = 0; i < count; i += width) {
    const V v = hn::LoadU(d, right + i);
    V largest = all(0);
    for (const double* member : members) {
      const V off = hn::Abs(hn::LoadU(d, member + i) - v);
      largest = pick(off > largest, off, largest);
    }
    const V unit = pick(largest > all(0), all(1) / hn::Max(largest, all(0x1p-1000)), all(1));
    V squares = all(0);
    for (const double* member : members) {
      const V off = (hn::LoadU(d, member + i) - v) * unit;
      squares = squares + (off * off);
    }
    hn::StoreN(hn::Sqrt(squares / all(static_cast<double>(members.size()))) / unit, d, sigma + i,
               count - i);
  }
}

double weigh_errors(const double* right, const double* own, const double* weight, std::size_t count,
                    float* z) {
  double sums[8];
  for (std::size_t lane = 0; lane < 8; lane += width) {
    V sum = all(0);
    for (std::size_t i = lane; i < count; i += 8) {
      const V w =
          count - i >= width ? hn::LoadU(d, weight + i) : hn::LoadN(d, weight + i, count - i);
      const V v = hn::LoadU(d, right + i);
      const V error = hn::IfThenElseZero(w > all(0), (hn::LoadU(d, own + i) - v) * w);
      hn::StoreU(hn::DemoteTo(d_f32, error), d_f32, z + i);
      sum = sum + hn::IfThenElseZero(w > all(0), error * (v * w));
    }
    hn::StoreU(sum, d, sums + lane);
  }
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

float dot_product(const float* a, const float* b, std::size_t count) {
  constexpr hn::CappedTag<float, 16> t;
  constexpr std::size_t lanes = hn::MaxLanes(t);
  hn::Vec<decltype(t)> sums[32 / lanes];
  for (auto& sum : sums) sum = hn::Zero(t);
  for (std::size_t i = 0; i < count; i += 32) {
#pragma GCC unroll 8
    for (std::size_t j = 0; j < 32; j += lanes)
      sums[j / lanes] = sums[j / lanes] + (hn::LoadU(t, a + i + j) * hn::LoadU(t, b + i + j));
  }
  float parts[32];
  for (std::size_t j = 0; j < 32; j += lanes) hn::StoreU(sums[j / lanes], t, parts + j);
  for (std::size_t half = 16; half > 0; half /= 2) {
    for (std::size_t j = 0; j < half; ++j) parts[j] += parts[j + half];
  }
  return parts[0];
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(add_errors);
HWY_EXPORT(round_at_random);
HWY_EXPORT(measure_spread);
HWY_EXPORT(weigh_errors);
HWY_EXPORT(dot_product);

void add_errors(const Draw& draw, const Errors& errors) {
  HWY_DYNAMIC_DISPATCH(add_errors)(draw, errors);
}

void round_at_random(const Draw& draw, const Grid& grid) {
  HWY_DYNAMIC_DISPATCH(round_at_random)(draw, grid);
}

void measure_spread(const double* right, std::span<const double* const> members, std::size_t count,
                    double* sigma) {
  HWY_DYNAMIC_DISPATCH(measure_spread)(right, members, count, sigma);
}

double weigh_errors(const double* right, const double* own, const double* weight, std::size_t count,
                    float* z) {
  return HWY_DYNAMIC_DISPATCH(weigh_errors)(right, own, weight, count, z);
}

float dot_product(const float* a, const float* b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_product)(a, b, count);
}

}  // namespace opdiff
#endif
