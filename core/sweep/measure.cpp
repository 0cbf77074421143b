#include "sweep/measure.hpp"

#include <utility>

#include "tensor/poison.hpp"
#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sweep/measure.cpp"
#include <hwy/foreach_target.h>

#include "oracle/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

struct Errors {
  M accepted;
  V ulps;
};

HWY_INLINE bool may_be_poison(const Block& block, std::size_t i) {
  if (block.dtype != DType::f32) return true;
  static const auto* poison =
      reinterpret_cast<const std::uint32_t*>(filler(DType::f32, Filler::output_poison).data());
  const hn::Rebind<std::uint32_t, D> words;
  return !hn::AllFalse(words, hn::LoadU(words, reinterpret_cast<const std::uint32_t*>(block.got) +
                                                   i) == hn::Set(words, *poison));
}

HWY_INLINE M poisoned(const Block& block, std::size_t i, M where) {
  const std::size_t size = size_of(block.dtype);
  HWY_ALIGN double found[width];
  hn::Store(hn::IfThenElseZero(where, all(1)), d, found);
  for (std::size_t lane = 0; lane < width; ++lane) {
    if (found[lane] == 0 || !is_output_poison(block.dtype, block.got + ((i + lane) * size)) ||
        (block.may_echo_poison && block.may_echo_poison(i + lane))) {
      found[lane] = 0;
    }
  }
  return !is_zero(hn::Load(d, found));
}

/// What the contract accepts has no error where it is no matter of rounding: a NaN, an infinity,
/// a flushed subnormal, or a result that is left free.
HWY_NOINLINE Errors in_general(const Block& block, const Format& format, std::size_t i, V got) {
  const Lanes want = load(block.want, i);
  M accepted = want.accepts(got);
  if (const M nan = hn::IsNaN(got) & accepted;
      format.bytes > 1 && any(nan) && may_be_poison(block, i))
    accepted = accepted & !poisoned(block, i, nan);
  const V limit = all(block.flushed_below);
  M unmeasured = (is_zero(got) & (hn::Abs(want.value) < limit + limit)) | want.nan;
  for (const double* operand : block.operands) {
    if (operand == nullptr) continue;
    const V x = hn::Abs(hn::LoadU(d, operand + i));
    unmeasured = unmeasured | ((x < limit) & (x > all(0)));
  }
  const V error = hn::Abs(got - want.value);
  const V ulps = format.precision == 0 ? error : error / ulp(format, want.value);
  const M special = !is_finite(error);
  return {accepted, hn::IfThenZeroElse(accepted & (special | unmeasured),
                                       pick(special, all(infinity), ulps))};
}

/// Its error over its bound on that side, as `ratio_of` gives it.
HWY_INLINE V ratios(V got, V value, V low, V high, M accepted) {
  const V ratio = hn::Abs(got - value) / pick(got > value, high - value, value - low);
  return pick(accepted,
              hn::IfThenElseZero((ratio > all(0)) & is_finite(ratio), hn::Min(ratio, all(1))),
              pick(ratio >= all(0), hn::Max(ratio, all(1 + 0x1p-52)), all(infinity)));
}

HWY_INLINE void count_large(V ulps, UlpHistogram& histogram) {
  // Just below a power of two, the exponent is that of the bin before.
  const auto below = hn::BitCast(d_bits, hn::Max(ulps, all(4))) - hn::Set(d_bits, 1);
  const auto bins = hn::Min(hn::ShiftRight<52>(below) - hn::Set(d_bits, 1021),
                            hn::Set(d_bits, std::tuple_size_v<UlpHistogram> - 1));
  HWY_ALIGN std::uint64_t found[width];
  hn::Store(bins, d_bits, found);
  if (hn::AllTrue(d_bits, bins == hn::Set(d_bits, found[0]))) {
    histogram[found[0]] += width;
  } else {
    for (const std::uint64_t bin : found) ++histogram[bin];
  }
}

/// Takes any results.
void measure_closely(const Block& block, std::size_t first, std::size_t end, Measured& measured) {
  const Format format = format_of(block.dtype);
  const Planes want = block.want;
  const bool single = block.dtype == DType::f32;
  const bool may_be_plain = format.precision > 0 && block.operands[0] == nullptr;
  std::vector<double> decoded(single ? 0 : end - first + width);
  if (!single)
    decode_all(block.dtype, block.got + (first * format.bytes), {decoded.data(), end - first});
  std::size_t rejected = measured.rejected.size();
  UlpHistogram large{};
  std::array<std::size_t, 4> above{};  // 0.5, 1, 2 and 4 ULP
  V worst = all(measured.worst_ratio);
  V largest = all(measured.max_ulp);
  for (std::size_t i = first; i < end; i += width) {
    const V got =
        single ? hn::PromoteTo(d, hn::LoadU(d_f32, reinterpret_cast<const float*>(block.got) + i))
               : hn::LoadU(d, &decoded[i - first]);
    const V value = hn::LoadU(d, want.value + i);
    const V low = hn::LoadU(d, want.low + i);
    const V high = hn::LoadU(d, want.high + i);
    const V error = hn::Abs(got - value);
    Errors e{(low <= got) & (got <= high), error / ulp(format, value)};
    if (!may_be_plain || !are_usual(flags_at(want, i)) ||
        !every(is_finite(error) & (!is_zero(got))))
      e = in_general(block, format, i, got);
    if (i + width > end) {
      const M past = !hn::FirstN(d, end - i);
      e = {e.accepted | past, pick(past, all(-1), e.ulps)};
    }
    const V reach = pick(got > value, high - value, value - low);
    if (!every(e.accepted & ((error < worst * reach * all(1 - 0x1p-50)) | is_zero(error)))) {
      const V ratio =
          hn::IfThenZeroElse(e.ulps < all(0), ratios(got, value, low, high, e.accepted));
      if (any(ratio > worst)) worst = hn::MaxOfLanes(d, hn::Max(worst, ratio));
      if (!every(e.accepted)) {
        if (measured.rejected.size() < rejected + width)
          measured.rejected.resize(rejected + end - i + width);
        const hn::Rebind<std::uint32_t, D> d_index;
        rejected += hn::CompressStore(
            hn::Iota(d_index, i),
            hn::DemoteMaskTo(d_index, d_bits, hn::RebindMask(d_bits, !e.accepted)), d_index,
            &measured.rejected[rejected]);
      }
    }
    if (any(e.ulps > largest)) {
      largest = hn::MaxOfLanes(d, e.ulps);
      measured.max_at = i + hn::FindKnownFirstTrue(d, e.ulps == largest);
    }
    above[0] += hn::CountTrue(d, e.ulps > all(0.5));
    above[1] += hn::CountTrue(d, e.ulps > all(1));
    above[2] += hn::CountTrue(d, e.ulps > all(2));
    if (const M far = e.ulps > all(4); any(far)) {
      above[3] += hn::CountTrue(d, far);
      count_large(e.ulps, large);
    }
  }
  measured.rejected.resize(rejected);
  measured.worst_ratio = hn::GetLane(worst);
  measured.max_ulp = hn::GetLane(largest);
  for (std::size_t bin = 0; bin < large.size(); ++bin) {
    measured.histogram[bin] +=
        bin >= above.size() ? large[bin] : (bin == 0 ? end - first : above[bin - 1]) - above[bin];
  }
}

constexpr std::size_t batch = 256;

/// Takes a batch of f32 results if all are accepted, within 4 ULP, and none is the worst so far.
bool measure_quickly(const Block& block, std::size_t first, Measured& measured) {
  const Planes want = block.want.from(first);
  const float* results = reinterpret_cast<const float*>(block.got) + first;
  const V share = all(std::min(measured.worst_ratio, 1.0) * (1 - 0x1p-50));
  const auto per_ulp = hn::Set(d_bits, std::uint64_t{(2 * 1023) + 23} << 52);
  std::uint64_t flags = 0;
  M plain = everywhere(true);
  V largest = all(0);
  V above[3]{all(0), all(0), all(0)};
  for (std::size_t i = 0; i < batch; i += width) {
    const V got = hn::PromoteTo(d, hn::LoadU(d_f32, results + i));
    const V value = hn::LoadU(d, want.value + i);
    const V error = hn::Abs(got - value);
    const V reach =
        pick(got > value, hn::LoadU(d, want.high + i), hn::LoadU(d, want.low + i)) - value;
    const V ulps = error * hn::BitCast(d, per_ulp - hn::BitCast(d_bits, binade(value)));
    flags |= flags_at(want, i);
    plain =
        plain & (error <= share * hn::Abs(reach)) & (hn::Abs(value) >= all(Planes::least_usual));
    largest = hn::Max(largest, ulps);
    above[0] = hn::MaskedAddOr(above[0], ulps > all(0.5), above[0], all(1));
    above[1] = hn::MaskedAddOr(above[1], ulps > all(1), above[1], all(1));
    above[2] = hn::MaskedAddOr(above[2], ulps > all(2), above[2], all(1));
  }
  if (!are_usual(flags) || !every(plain & (largest <= all(std::min(measured.max_ulp, 4.0)))))
    return false;
  std::uint64_t left = batch;
  for (std::size_t bin = 0; bin < 3; ++bin) {
    const auto beyond = static_cast<std::uint64_t>(hn::ReduceSum(d, above[bin]));
    measured.histogram[bin] += std::exchange(left, beyond) - beyond;
  }
  measured.histogram[3] += left;
  return true;
}

}  // namespace

void measure(const Block& block, std::size_t first, std::size_t end, Measured& measured) {
  if (block.dtype == DType::f32 && block.operands[0] == nullptr) {
    while (first + batch <= end && measure_quickly(block, first, measured)) first += batch;
  }
  if (first < end) measure_closely(block, first, end, measured);
}

void count_up(std::uint32_t first, std::span<std::byte> to) {
  const hn::Repartition<std::uint32_t, D> words;
  auto next = hn::Iota(words, first);
  for (std::size_t i = 0; i < to.size(); i += 8 * width) {
    hn::StoreU(next, words, reinterpret_cast<std::uint32_t*>(&to[i]));
    next = next + hn::Set(words, 2 * width);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(measure);
HWY_EXPORT(count_up);

void measure(const Block& block, std::size_t first, std::size_t end, Measured& measured) {
  HWY_DYNAMIC_DISPATCH(measure)(block, first, end, measured);
}

void count_up(std::uint32_t first, std::span<std::byte> to) {
  HWY_DYNAMIC_DISPATCH(count_up)(first, to);
}

}  // namespace opdiff
#endif
