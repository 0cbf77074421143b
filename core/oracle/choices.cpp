// What passes ranges on, with no function of its own: casts, choices, and allowances.

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/choices.cpp"
#include <hwy/foreach_target.h>

#include "oracle/lanes-inl.hpp"
#include "oracle/rules.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

HWY_INLINE Lanes operand(const Strip& strip, std::size_t k, std::size_t i) {
  return load(strip.in[k].planes, i & strip.in[k].mask);
}

HWY_INLINE M meets(const std::optional<Allowance::Interval>& interval, V low, V high) {
  return interval ? (low <= all(interval->high)) & (high >= all(interval->low)) : everywhere(true);
}

HWY_INLINE void flag_point(V x, const Planes& out, std::size_t i) {
  const V size = hn::Abs(x);
  if (every((size >= all(Planes::least_usual)) & (size <= all(Planes::largest_usual)))) {
    std::memset(out.flags + i, 0, width);
  } else {
    save_flags(Lanes::exactly(x), out, i);
  }
}

}  // namespace

void decode_points(DType dtype, const std::byte* from, std::size_t count, const Planes& planes) {
  const Planes out = planes;
  std::size_t i = 0;
  for (; dtype == DType::f32 && i + width <= count; i += width) {
    const V x = hn::PromoteTo(d, hn::LoadU(d_f32, reinterpret_cast<const float*>(from) + i));
    hn::StoreU(x, d, out.value + i);
    flag_point(x, out, i);
  }
  if (i < count) decode_all(dtype, from + (i * size_of(dtype)), {out.value + i, count - i});
  for (; i < count; i += width) flag_point(hn::LoadU(d, out.value + i), out, i);
}

void cast_strip(const Arithmetic& from, const Arithmetic& into, const Strip& strip) {
  const Format& format = into.stored;
  const bool rounds = format.precision == 24 && (from.format.precision > 24 || from.is_integer());
  for (std::size_t i = 0; i < strip.count; i += width) {
    Lanes x = operand(strip, 0, i);
    read(from, x);
    if (!format.has_nan) {
      const M numbers = x.has_numbers();
      for (V* end : {&x.value, &x.low, &x.high})
        *end = pick(numbers, hn::Clamp(*end, all(format.lowest), all(format.largest)), *end);
    }
    Lanes y = x;
    if (rounds) round(into, y, 0, everywhere(true));
    if (const M point = x.is_point(); into.contract().rounds_to_nearest && any(point)) {
      const V nearest = hn::CopySign(rounded(format, x.low), x.low);
      Lanes exact = Lanes::exactly(from.is_integer() ? nearest + all(0) : nearest);
      if (!from.is_integer()) exact.free = x.free;
      y.replace(point, exact);
    }
    store(into, y);
    // e4m3 has no infinity, and libraries differ on whether too much gives NaN or the limit.
    if (format.precision > 0 && !format.has_infinity)
      y.allow_anything((y.low == all(-infinity)) | (y.high == all(infinity)));
    if (!format.has_nan) y.allow_anything(x.nan);
    if (format.lowest > 0) y.allow_anything(x.low < all(format.lowest));
    y.allow_anything(spoils(from, x.nan));
    save(y, strip.out, i);
  }
}

void select_strip(const Strip& strip) {
  for (std::size_t i = 0; i < strip.count; i += width) {
    const Lanes condition = operand(strip, 0, i);
    const Lanes yes = operand(strip, 1, i);
    const Lanes no = operand(strip, 2, i);
    const M sure = condition.is_point();
    Lanes y = yes;
    y.replace(is_zero(pick(sure, condition.low, condition.value)), no);
    if (!every(sure)) {
      y.include(yes, !sure);
      y.include(no, !sure);
    }
    save(y, strip.out, i);
  }
}

void either_strip(const Strip& strip) {
  for (std::size_t i = 0; i < strip.count; i += width) {
    Lanes y = operand(strip, 0, i);
    y.include(operand(strip, 1, i), everywhere(true));
    save(y, strip.out, i);
  }
}

void allow_strip(const Allowance& allowance, bool x_is_input, DType dtype, const Strip& strip) {
  const Format& format = format_of(compute_type(dtype));
  const Format& stored = format_of(dtype);
  for (std::size_t i = 0; i < strip.count; i += width) {
    const Lanes x = operand(strip, 0, i);
    Lanes y = operand(strip, 1, i);
    const M reached = (x_is_input ? meets(allowance.input, x.low, x.high) : x.nan) &
                      meets(allowance.result, y.value, y.value);
    const V input =
        hn::IfThenElseZero(is_finite(x.value) & everywhere(x_is_input), hn::Abs(x.value));
    const V ulps = all(allowance.ulps) + (all(allowance.ulps_per_input) * input);
    const V spacing = format.precision == 0 ? all(1) : ulp(format, y.value);
    V extra = all(allowance.absolute) + hn::IfThenZeroElse(hn::IsNaN(y.value), ulps * spacing);
    // A narrower dtype may round the wider result to its next number.
    if (stored.precision < format.precision) {
      extra = extra + hn::IfThenElseZero((extra > all(0)) & y.is_finite(),
                                         ulp(stored, hn::Abs(y.value) + extra) * all(0.5));
    }
    y.widen(extra, reached);
    if (stored.precision != 0) overflow(stored, y, reached);
    if (allowance.anything) y.allow_anything(reached);
    save(y, strip.out, i);
  }
}

void widen_strip(double factor, double least, const Strip& strip) {
  for (std::size_t i = 0; i < strip.count; i += width) {
    const Lanes x = operand(strip, 0, i);
    Lanes y = operand(strip, 1, i);
    const V size = hn::Max(hn::Abs(x.low), hn::Abs(x.high));
    y.widen(hn::Max(all(factor) * size, all(least)), x.has_numbers() & !is_zero(size));
    save(y, strip.out, i);
  }
}

void store_one(const Arithmetic& arithmetic, Range& x) {
  OneVector room;
  Lanes y{all(x.value), all(x.low), all(x.high), everywhere(x.may_be_nan), everywhere(x.free_sign)};
  store(arithmetic, y);
  save(y, room.planes(), 0);
  x = room.planes().get(0);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(decode_points);
HWY_EXPORT(cast_strip);
HWY_EXPORT(select_strip);
HWY_EXPORT(either_strip);
HWY_EXPORT(allow_strip);
HWY_EXPORT(widen_strip);
HWY_EXPORT(store_one);

namespace {

void cast_rule(const Evaluation& e) {
  if (!is_float(e.result.dtype)) return function_rule(e);
  const Ranges& x = *e.operands[0];
  const Arithmetic from(e.setting, x.dtype, false);
  const Arithmetic into(e.setting, e.result.dtype, false);
  const bool widens = into.stores_as_is && !from.is_integer() &&
                      from.stored.precision <= into.stored.precision &&
                      into.contract().rounds_to_nearest;
  e.result.elements = widens && x.elements.planes().are_points() && x.elements.are_all_usual()
                          ? x.elements
                          : by_strips(e.operands, e.result.shape, [&](const Strip& strip) {
                              HWY_DYNAMIC_DISPATCH(cast_strip)(from, into, strip);
                            });
}

void select_rule(const Evaluation& e) {
  // A guard against a rare case, such as a row that is all masked, changes nothing.
  const auto is_false = [](const Range& c) { return c.is_point() && c.low == 0; };
  const bool all_false = e.operands[2]->shape == e.result.shape &&
                         std::ranges::all_of(e.operands[0]->elements, is_false);
  e.result.elements =
      all_false ? e.operands[2]->elements
                : by_strips(e.operands, e.result.shape, HWY_DYNAMIC_POINTER(select_strip));
}

void either_rule(const Evaluation& e) {
  e.result.elements = e.operands[0]->elements;
  for (const Ranges* other : e.operands.subspan(1)) {
    const Planes& ours = e.result.elements.planes();
    const Planes& theirs = other->elements.planes();
    if (ours.value == theirs.value && ours.common_flags == theirs.common_flags &&
        other->shape == e.result.shape) {
      continue;
    }
    e.result.elements = by_strips(std::array<const Ranges*, 2>{&e.result, other}, e.result.shape,
                                  HWY_DYNAMIC_POINTER(either_strip));
  }
}

}  // namespace

Elements points_of(DType dtype, const std::byte* from, std::size_t count) {
  Elements points(count, Elements::Form::points);
  HWY_DYNAMIC_DISPATCH(decode_points)(dtype, from, count, points.planes());
  return points;
}

void Arithmetic::store(Range& x) const { HWY_DYNAMIC_DISPATCH(store_one)(*this, x); }

void allow(const Allowance& allowance, const Ranges& x, bool x_is_input, Ranges& y) {
  y.elements = by_strips(std::array<const Ranges*, 2>{&x, &y}, y.shape, [&](const Strip& strip) {
    HWY_DYNAMIC_DISPATCH(allow_strip)(allowance, x_is_input, y.dtype, strip);
  });
}

void widen_by(const Ranges& x, double factor, double least, Ranges& y) {
  y.elements = by_strips(std::array<const Ranges*, 2>{&x, &y}, y.shape, [&](const Strip& strip) {
    HWY_DYNAMIC_DISPATCH(widen_strip)(factor, least, strip);
  });
}

Rules choice_rules() {
  return {{"cast", cast_rule}, {"select", select_rule}, {"either", either_rule}};
}

}  // namespace opdiff
#endif
