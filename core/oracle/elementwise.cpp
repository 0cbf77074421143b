// The elementwise functions. Usual operands take a short way, to the very ranges that `map_any`
// would give.

#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "oracle/image-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

struct Ends {
  V value, low, high;
};

HWY_INLINE Ends ends_at(const Strip::Operand& x, std::size_t i) {
  i &= x.mask;
  return {hn::LoadU(d, x.planes.value + i), hn::LoadU(d, x.planes.low + i),
          hn::LoadU(d, x.planes.high + i)};
}

/// Whether the vector at `i` is the one before it again, as in a masked stretch.
HWY_INLINE bool repeats(const Strip::Operand& x, std::size_t i) {
  const Ends now = ends_at(x, i);
  const Ends before = ends_at(x, i - width);
  return flags_at(x.planes, i & x.mask) == flags_at(x.planes, (i - width) & x.mask) &&
         every(same_bits(now.value, before.value) & same_bits(now.low, before.low) &
               same_bits(now.high, before.high));
}

HWY_INLINE bool spans_zero(const Ends& x) { return any((x.low < all(0)) & (x.high > all(0))); }

// Each of these finds the image of usual operands, or else returns false.

HWY_INLINE bool add(const Mapping&, const Ends& a, const Ends& b, Ends& y) {
  y = {a.value + b.value, a.low + b.low, a.high + b.high};
  return true;
}

HWY_INLINE bool sub(const Mapping&, const Ends& a, const Ends& b, Ends& y) {
  y = {a.value - b.value, a.low - b.high, a.high - b.low};
  return true;
}

HWY_INLINE bool mul(const Mapping&, const Ends& a, const Ends& b, Ends& y) {
  const V p = a.low * b.low;
  const V q = a.low * b.high;
  const V r = a.high * b.low;
  const V s = a.high * b.high;
  y = {a.value * b.value, hn::Min(hn::Min(p, q), hn::Min(r, s)),
       hn::Max(hn::Max(p, q), hn::Max(r, s))};
  return true;
}

HWY_INLINE bool div(const Mapping&, const Ends& a, const Ends& b, Ends& y) {
  const V least = pick(b.low < all(0), a.high, a.low);
  const V most = pick(b.low < all(0), a.low, a.high);
  y = {a.value / b.value, least / pick(least > all(0), b.high, b.low),
       most / pick(most > all(0), b.low, b.high)};
  return !spans_zero(b);
}

HWY_INLINE bool square(const Mapping&, const Ends& x, const Ends&, Ends& y) {
  const V p = x.low * x.low;
  const V q = x.high * x.high;
  y = {x.value * x.value, hn::Min(p, q), hn::Max(p, q)};
  return !spans_zero(x);
}

HWY_INLINE bool exponential(const Mapping&, const Ends& x, const Ends&, Ends& y) {
  if (spans_zero(x)) return false;
  y.value = functions::exp(x.value, x.value);
  const V p = exp_near(x.low, x.value, y.value);
  const V q = exp_near(x.high, x.value, y.value);
  y.low = hn::Min(p, q);
  y.high = hn::Max(p, q);
  return true;
}

/// For operands that are points.
HWY_INLINE bool at_points(const Mapping& m, const Ends& a, const Ends& b, Ends& y) {
  y.value = y.low = y.high = m.f(a.value, b.value);
  return true;
}

HWY_NOINLINE void finish_points(const Mapping& m, V value, V a, V b, const Planes& out,
                                std::size_t i) {
  Lanes y = Lanes::exactly(value);
  finish(m, y, a, b);
  save(y, out, i);
}

using Image = bool (*)(const Mapping&, const Ends&, const Ends&, Ends&);

/// `InUlps` is false where the error is one rounding, or none.
template <Image Find, bool InUlps>
void map_strip(const Mapping& m, const Strip& strip) {
  const Strip::Operand a = strip.in[0];
  const Strip::Operand b = strip.in[m.binary ? 1 : 0];
  const Planes out = strip.out;
  const bool points = a.planes.are_points() && b.planes.are_points();
  const double per_binade = counted_ulps(m.out, m.ulps) * 2 * m.out.format.unit_roundoff;
  const bool only_rounds = m.out.stores_as_is && m.absolute == 0 && per_binade < 0.5 && !m.any_zero;
  const V roundoff = all(m.rounds ? m.out.roundoff : 0);
  const V spread = all(m.rounds ? per_binade : 0);
  for (std::size_t i = 0, count = strip.count; i < count; i += width) {
    Ends y;
    const Ends first = ends_at(a, i);
    const Ends second = ends_at(b, i);
    const bool found = are_usual(flags_at(a.planes, i & a.mask) | flags_at(b.planes, i & b.mask)) &&
                       Find(m, first, second, y);
    if (found && only_rounds &&
        every(within(y.low, y.high, 4 * Planes::least_usual, Planes::largest_usual / 4))) {
      V down = roundoff * hn::Abs(y.low);
      V up = roundoff * hn::Abs(y.high);
      if constexpr (InUlps) {
        down = hn::Max(down, spread * binade(y.low));
        up = hn::Max(up, spread * binade(y.high));
      }
      save_usual(y.value, y.low - down, y.high + up, out, i);
    } else if (found && points) {
      finish_points(m, y.value, first.value, second.value, out, i);
    } else if (i > 0 && repeats(a, i) && repeats(b, i)) {
      for (double* plane : {out.value, out.low, out.high})
        hn::StoreU(hn::LoadU(d, plane + i - width), d, plane + i);
      std::memcpy(out.flags + i, out.flags + i - width, width);
    } else {
      map_any(m, strip, i);
    }
  }
}

void map_in_general(const Mapping& m, const Strip& strip) {
  for (std::size_t i = 0; i < strip.count; i += width) map_any(m, strip, i);
}

using Loop = void (*)(const Mapping&, const Strip&);
enum class Rounding : bool { exact, rounded };

struct Entry {
  std::string_view name;
  Rounding rounding;
  functions::Function f;
  functions::Function quick = nullptr;  ///< for types narrower than f64
  critical_points::CriticalPoints critical_points = nullptr;
  Loop loop = nullptr;
};

namespace fn = functions;
using enum Rounding;

constexpr Entry squaring{"mul", rounded, fn::square, {}, {}, map_strip<square, false>};
constexpr Entry nan_test{"not_equal", exact, fn::is_nan};
constexpr Entry to_bool{"cast", exact, fn::not_zero};
constexpr Entry to_integer{"cast", exact, fn::trunc};

constexpr Entry table[]{
    {"neg", exact, fn::neg},
    {"abs", exact, fn::abs},
    {"floor", exact, fn::floor},
    {"ceil", exact, fn::ceil},
    {"round", exact, fn::round},
    {"exp", rounded, fn::exp},
    {"expm1", rounded, fn::expm1},
    {"log", rounded, fn::log, fn::quick_log},
    {"log1p", rounded, fn::log1p, {}, critical_points::log1p_pole},
    {"sqrt", rounded, fn::sqrt},
    {"rsqrt", rounded, nullptr, fn::quick_rsqrt},
    {"reciprocal", rounded, fn::reciprocal},
    {"sin", rounded, fn::odd<fn::sin>, {}, critical_points::crests<1>},
    {"cos", rounded, fn::cos, {}, critical_points::crests<0>},
    {"tanh", rounded, fn::odd<fn::tanh>, fn::odd<fn::quick_tanh>},
    {"erf", rounded, fn::erf},
    {"asin", rounded, nullptr, {}, critical_points::asin_ends},
    {"acos", rounded, nullptr, {}, critical_points::acos_ends},
    {"acosh", rounded, nullptr, {}, critical_points::acosh_ends},
    {"atanh", rounded, nullptr, {}, critical_points::atanh_ends},

    {"add", rounded, fn::add, {}, {}, map_strip<add, false>},
    {"sub", rounded, fn::sub, {}, {}, map_strip<sub, false>},
    {"mul", rounded, fn::mul, {}, {}, map_strip<mul, false>},
    {"div", rounded, fn::div, {}, {}, map_strip<div, true>},
    {"pow", rounded, fn::pow, {}, critical_points::negative_base},
    {"truncate_mod", exact, fn::truncate_mod, {}, critical_points::remainder_jump},
    {"minimum", exact, fn::minimum},
    {"maximum", exact, fn::maximum},
    {"equal", exact, fn::equal, {}, critical_points::overlap_gives<1>},
    {"not_equal", exact, fn::not_equal, {}, critical_points::overlap_gives<0>},
    {"less", exact, fn::less},
    {"less_equal", exact, fn::less_equal},
    {"greater", exact, fn::greater},
    {"greater_equal", exact, fn::greater_equal},
};

/// An op with no entry is a rounded function, with its own `value`.
Entry entry_for(std::string_view name) {
  const Entry* found = std::ranges::find(table, name, &Entry::name);
  return found != std::end(table) ? *found : Entry{name, rounded, nullptr};
}

Loop loop_for(const Entry& entry, const Mapping& m, const Evaluation& e) {
  // "Usual" is about the normal numbers of f32, and tells nothing of a narrower type's.
  if (m.in.format.precision < 24) return map_in_general;
  const bool fits = entry.loop != nullptr && (m.ulps == 0 || entry.f == fn::div);
  if (fits) return entry.loop;
  const auto are_points = [](const Ranges* x) { return x->elements.planes().are_points(); };
  if (std::ranges::all_of(e.operands, are_points)) return map_strip<at_points, true>;
  return m.exponential ? map_strip<exponential, true> : map_in_general;
}

void apply(const Evaluation& e, const Entry& entry, bool binary) {
  const bool narrow = e.setting.contract->narrow_arithmetic && entry.name != "cast";
  Mapping m{{e.setting, e.operands[0]->dtype, narrow}, {e.setting, e.result.dtype, narrow}};
  const bool f64 = m.in.computed_in == DType::f64;
  m.f = {entry.quick != nullptr && !f64 ? entry.quick : entry.f, e.node.op->value};
  m.critical_points = entry.critical_points;
  m.binary = binary;
  m.rounds = entry.rounding == rounded && !m.out.is_integer();
  m.any_zero = entry.f == fn::minimum || entry.f == fn::maximum;
  m.exponential = entry.f == fn::exp && !f64;
  m.pole = entry.f == fn::log1p ? -1 : 0;
  m.ulps = m.out.ulps_of(entry.name);
  const auto& attributes = e.node.attributes;
  if (attributes.entries().contains("ulps_at_one") && attributes.integer("ulps_at_one") != 0)
    m.absolute = m.out.slack * m.ulps * m.out.format.ulp(1);
  const Loop loop = loop_for(entry, m, e);
  e.result.elements =
      by_strips(e.operands, e.result.shape, [&](const Strip& strip) { loop(m, strip); });
}

}  // namespace

void apply_entry(const Evaluation& e) {
  if (e.node.name() == "cast")
    return apply(e, e.result.dtype == DType::boolean ? to_bool : to_integer, false);
  const Entry entry = entry_for(e.node.name());
  const bool binary = e.operands.size() == 2;
  const bool twice = binary && e.node.inputs[0] == e.node.inputs[1];
  if (twice && entry.f == fn::mul) return apply(e, squaring, false);
  if (twice && entry.f == fn::not_equal) return apply(e, nan_test, false);
  apply(e, entry, binary);
}

void map_values(std::string_view name, const Strip& strip, bool binary) {
  const functions::Callable f{entry_for(name).f, find_op(name).value};
  const Strip::Operand a = strip.in[0];
  const Strip::Operand b = strip.in[binary ? 1 : 0];
  double* out = strip.out.value;
  for (std::size_t i = 0; i < strip.count; i += width) {
    const V y =
        f(hn::LoadU(d, a.planes.value + (i & a.mask)), hn::LoadU(d, b.planes.value + (i & b.mask)));
    hn::StoreU(y, d, out + i);
  }
}

void list_entries(std::vector<std::string_view>& names) {
  for (const Entry& entry : table) names.push_back(entry.name);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(apply_entry);
HWY_EXPORT(map_values);
HWY_EXPORT(list_entries);

void function_rule(const Evaluation& e) { HWY_DYNAMIC_DISPATCH(apply_entry)(e); }

Elements function_values(std::string_view name, Operands operands, const Shape& shape) {
  const auto make = [&](const Strip& strip) {
    HWY_DYNAMIC_DISPATCH(map_values)(name, strip, operands.size() == 2);
  };
  return by_strips(operands, shape, make, Elements::Form::points);
}

Rules elementwise_rules() {
  std::vector<std::string_view> names;
  HWY_DYNAMIC_DISPATCH(list_entries)(names);
  for (const auto& [name, op] : all_ops()) {
    if (op.value != nullptr) names.emplace_back(name);
  }
  Rules rules;
  for (const std::string_view name : names) rules.emplace(name, function_rule);
  return rules;
}

}  // namespace opdiff
#endif
