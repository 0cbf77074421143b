// A smooth primitive is simply computed on the member's numbers. At a jump that would not do: a
// kernel may fall on the other side where no member does. So there each member takes a part of
// the step, with a random sign, wherever the jump is within its reach.

#include "oracle/noise/members.hpp"

#include <numeric>
#include <ranges>

#include "graph/op.hpp"
#include "oracle/noise/draws.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

/// A pole is no further than this many deviations from numbers that mean nothing.
constexpr double deviations_to_a_pole = 8;

double deviation(double own, double right) { return own == right ? 0 : own - right; }

/// One input of a step, broadcast to its result.
class Input {
 public:
  Input(const Passage& p, std::size_t index)
      : right_(p.right[index]->broadcast_to(p.result.shape)),
        own_(numbers_of(*p.own[index]) == numbers_of(*p.right[index])
                 ? right_
                 : p.own[index]->broadcast_to(p.result.shape)) {}

  double right(std::size_t i) const { return numbers_of(right_)[i]; }
  double own(std::size_t i) const { return numbers_of(own_)[i]; }
  double off(std::size_t i) const { return deviation(own(i), right(i)); }

 private:
  Elements right_;
  Elements own_;
};

template <class Function>
Elements each_result(const Passage& p, Function function) {
  Elements y = Elements::numbers(p.result.elements.size());
  for (std::size_t i = 0; i < y.size(); ++i)
    numbers_of(y)[i] = function(i, numbers_of(p.result)[i]);
  return y;
}

/// The part of a step that a member takes.
class Hedge {
 public:
  /// Where jumps are pinned, operands that deviate by no more than `sharp` take none.
  Hedge(const Passage& p, double sharp)
      : key_(p.key), sharp_(p.step.setting.jumps == Jumps::pinned ? sharp : 0) {}
  /// For a jump between numbers of the operands' own size.
  explicit Hedge(const Passage& p) : Hedge(p, 0) {
    if (p.step.setting.jumps != Jumps::pinned) return;
    for (const Ranges* x :
         p.right.first(p.step.kind == Plan::Step::Kind::winner ? 1 : p.right.size()))
      sharp_ = std::max(sharp_, sharp_share * rms_of(x->elements));
  }

  /// All of it where this member itself would cross, and a third where another might.
  double size(double gap, double off) const {
    off = std::abs(off);
    if (std::isnan(off)) return off;
    if (off <= sharp_ || !(gap <= reach_in_deviations * off)) return 0;
    return gap <= off ? 1 : 1.0 / 3;
  }

  /// One sign for all elements in half of the members, since equal values jump together.
  double sign(std::size_t i) const {
    return (random_bits(key_, (key_ & 1) != 0 ? 0 : i) & 1) != 0 ? 1 : -1;
  }

  double operator()(std::size_t i, double gap, double off) const {
    const double part = size(gap, off);
    return part == 0 ? 0 : part * sign(i);
  }

 private:
  std::uint64_t key_;
  double sharp_;
};

Elements compare(const Passage& p) {
  const Input a(p, 0);
  const Input b(p, 1);
  const Hedge hedge(p);
  return each_result(p, [&](std::size_t i, double y) {
    return y + hedge(i, std::abs(deviation(a.right(i), b.right(i))), a.off(i) - b.off(i));
  });
}

/// `jump_at` is the fraction at which the result steps.
Elements make_whole(const Passage& p, double jump_at) {
  const Input x(p, 0);
  const Hedge hedge(p, 0.5 / 4);
  return each_result(p, [&](std::size_t i, double y) {
    const double past = x.right(i) - jump_at;
    const double off = x.off(i);
    return y + hedge(i, std::abs(past - std::rint(past)), off) + (std::abs(off) > 0.5 ? off : 0);
  });
}

Elements convert(const Passage& p) {
  if (p.result.dtype == DType::boolean) {
    const Input x(p, 0);
    const Hedge hedge(p);
    return each_result(
        p, [&](std::size_t i, double y) { return y + hedge(i, std::abs(x.right(i)), x.off(i)); });
  }
  return is_float(p.result.dtype) || !is_float(p.own[0]->dtype) ? p.own[0]->elements
                                                                : make_whole(p, 0);
}

Elements take_remainder(const Passage& p) {
  const Input a(p, 0);
  const Input b(p, 1);
  const Hedge hedge(p, 0.5 / 4);
  return each_result(p, [&](std::size_t i, double y) {
    const double quotient = a.right(i) / b.right(i);
    const double off = deviation(a.own(i) / b.own(i), quotient);
    if (off == 0 && a.off(i) == 0) return y;
    return y + a.off(i) - (std::trunc(quotient) * b.off(i)) +
           (b.right(i) * hedge(i, std::abs(quotient - std::rint(quotient)), off));
  });
}

/// Within reach of its kink, |x| gains a deviation with a sign of its own. Without that, kinks that
/// share one deviation could cancel in every member, as those of relu(x) + relu(-x) would.
double bend(const Passage& p, std::size_t i, double gap, double off) {
  if (off == 0 || !std::isfinite(off) || gap > reach_in_deviations * std::abs(off)) return 0;
  return (random_bits(p.key, i) & 1) != 0 ? off : -off;
}

Elements take_magnitude(const Passage& p) {
  const Input x(p, 0);
  return each_result(p, [&](std::size_t i, double y) {
    return y + (x.right(i) < 0 ? -x.off(i) : x.off(i)) + bend(p, i, y, x.off(i));
  });
}

/// Near the kink, deviations pass at the steeper slope. The kink itself is that of |a - b| / 2.
Elements take_extreme(const Passage& p, bool larger) {
  const Input a(p, 0);
  const Input b(p, 1);
  const bool is_logic = p.result.dtype == DType::boolean;
  return each_result(p, [&](std::size_t i, double y) {
    if (is_logic) return larger ? a.own(i) + b.own(i) - (a.own(i) * b.own(i)) : a.own(i) * b.own(i);
    const double first = a.off(i);
    const double second = b.off(i);
    if (std::isnan(first + second)) return not_a_number;
    const double steeper = std::abs(first) > std::abs(second) ? first : second;
    const double gap = std::abs(a.right(i) - b.right(i));
    if (gap <= reach_in_deviations * std::abs(steeper))
      return std::isinf(steeper)
                 ? (larger ? std::max(a.own(i), b.own(i)) : std::min(a.own(i), b.own(i)))
                 : y + steeper + (bend(p, i, gap, first - second) / 2);
    return y == a.right(i) ? a.own(i) : b.own(i);
  });
}

Elements choose(const Passage& p) {
  const std::span shares(numbers_of(*p.own[0]), p.own[0]->elements.size());
  if (std::ranges::count(shares, 0.0) == std::ssize(shares))
    return p.own[2]->broadcast_to(p.result.shape);
  const Input condition(p, 0);
  const Input yes(p, 1);
  const Input no(p, 2);
  return each_result(p, [&](std::size_t i, double) {
    const double share = condition.own(i);
    return share == 1   ? yes.own(i)
           : share == 0 ? no.own(i)
                        : no.own(i) + (share * deviation(yes.own(i), no.own(i)));
  });
}

/// The step is toward the other formula, since a kernel may choose that one for all elements.
Elements take_either(const Passage& p) {
  const auto is_first = [&](const Ranges* x) {
    return numbers_of(*x) == numbers_of(*p.own[0]) && x->shape == p.result.shape;
  };
  if (p.step.setting.jumps == Jumps::pinned || std::ranges::all_of(p.own, is_first))
    return p.own[0]->elements;
  std::vector<Input> inputs;
  for (std::size_t k = 0; k < p.own.size(); ++k) inputs.emplace_back(p, k);
  const Hedge hedge(p, 0);
  return each_result(p, [&](std::size_t i, double) {
    double furthest = 0;
    for (const Input& other : inputs) {
      const double apart = deviation(other.own(i), inputs[0].own(i));
      if (std::isnan(apart)) return apart;
      // Of two that are about as far, the first gives the direction, whatever the noise.
      const double side = std::abs(apart) > 2 * std::abs(furthest) ? apart : furthest;
      furthest = std::copysign(std::max(std::abs(apart), std::abs(furthest)), side);
    }
    return inputs[0].own(i) + (furthest == 0 ? 0 : furthest * hedge.sign(i));
  });
}

/// Whether the exponents of a `pow` are whole and not negative, as that of a square is.
bool is_polynomial(const Passage& p) {
  return std::ranges::all_of(std::span(numbers_of(*p.own[1]), p.own[1]->elements.size()),
                             [](double y) { return y >= 0 && y == std::floor(y); });
}

/// Where a function of this step has a pole, or its domain ends.
std::vector<double> poles_of(const Passage& p) {
  static const std::map<std::string_view, std::vector<double>> poles{
      {"div", {0}},      {"reciprocal", {0}}, {"sqrt", {0}},     {"rsqrt", {0}},
      {"log", {0}},      {"pow", {0}},        {"log1p", {-1}},   {"acosh", {1}},
      {"asin", {-1, 1}}, {"acos", {-1, 1}},   {"atanh", {-1, 1}}};
  const auto found = poles.find(p.step.node->name());
  return found == poles.end() || (p.step.is("pow") && is_polynomial(p)) ? std::vector<double>{}
                                                                        : found->second;
}

Elements compute(const Passage& p) {
  Elements y = function_values(p.step.node->name(), p.own, p.result.shape);
  for (const double pole : poles_of(p)) {
    const std::size_t operand = p.step.is("div") ? 1 : 0;
    const auto is_near = [&](std::int64_t i) {
      const double right = numbers_of(*p.right[operand])[i];
      const double off = std::abs(deviation(numbers_of(*p.own[operand])[i], right));
      return off > 0 && std::abs(right - pole) <= deviations_to_a_pole * off;
    };
    if (std::ranges::any_of(std::views::iota(0L, std::ssize(p.own[operand]->elements)), is_near)) {
      double* next = numbers_of(y);
      for_each_position(p.view_of(operand), [&](std::int64_t i) {
        if (is_near(i)) *next = not_a_number;
        ++next;
      });
    }
  }
  // A running mean, as in Welford's method, is another for each element.
  if (p.step.centres_on_mean) {
    std::size_t next = 0;
    for_each_position(p.view_of(1), [&](std::int64_t i) {
      const double off = deviation(numbers_of(*p.own[1])[i], numbers_of(*p.right[1])[i]);
      numbers_of(y)[next] +=
          off * std::sqrt(12.0) * (unit_interval(random_bits(p.key, next)) - 0.5);
      ++next;
    });
  }
  return y;
}

/// The operand of a reduction or a scan, with the terms of each result in one row.
struct Rows {
  explicit Rows(const Passage& p)
      : view(rows_of_reduction(p.own[0]->shape, *p.step.node)),
        right(p.right[0]->elements.viewed(view)),
        own(p.own[0]->elements.viewed(view)),
        length(row_length(p.own[0]->shape, *p.step.node)) {}

  double off(std::size_t i) const { return deviation(numbers_of(own)[i], numbers_of(right)[i]); }

  /// The first place of the row's extreme right value.
  std::size_t winner(std::size_t row, bool larger) const {
    const std::span terms(numbers_of(right) + (row * length), length);
    const auto best = larger ? std::ranges::max_element(terms) : std::ranges::min_element(terms);
    return (row * length) + (best - terms.begin());
  }

  double gap(std::size_t i, std::size_t j) const {
    return std::abs(deviation(numbers_of(right)[i], numbers_of(right)[j]));
  }

  Layout view;
  Elements right;
  Elements own;
  std::size_t length;
};

template <class Join>
Elements reduce(const Passage& p, double start, Join join) {
  const Rows rows(p);
  return each_result(p, [&](std::size_t row, double) {
    const double* terms = numbers_of(rows.own) + (row * rows.length);
    return std::accumulate(terms, terms + rows.length, start, join);
  });
}

Elements find_extreme(const Passage& p, bool larger) {
  const Rows rows(p);
  return each_result(p, [&](std::size_t row, double y) {
    if (rows.length == 0) return y;
    const std::size_t best = rows.winner(row, larger);
    double steepest = rows.off(best);
    for (std::size_t i = row * rows.length; i < (row + 1) * rows.length; ++i) {
      const double off = rows.off(i);
      // Indices are not near each other for being close, so an uncertain one may be any.
      if (std::isnan(off) || (off != 0 && !is_float(p.result.dtype))) return not_a_number;
      const bool falls_away = std::isinf(off) && (off > 0) != larger;
      if (std::abs(off) > std::abs(steepest) && !falls_away &&
          rows.gap(i, best) <= reach_in_deviations * std::abs(off)) {
        steepest = off;
      }
    }
    return y + steepest;
  });
}

/// What the rivals gain the winner loses, so that each row keeps its count of winners.
Elements mark_winners(const Passage& p) {
  const Rows rows(p);
  const Hedge hedge(p);
  std::vector<double> moves(rows.own.size());
  for (std::size_t row = 0; row * rows.length < moves.size(); ++row) {
    const std::span terms(numbers_of(rows.own) + (row * rows.length), rows.length);
    if (std::ranges::any_of(terms, [](double x) { return std::isnan(x); })) {
      std::fill_n(&moves[row * rows.length], rows.length, not_a_number);
      continue;
    }
    const std::size_t best = rows.winner(row, p.step.node->name() == "max");
    double sign = hedge.sign(row);
    double total = 0;
    std::size_t last = best;
    for (std::size_t i = row * rows.length; i < (row + 1) * rows.length; ++i) {
      const double part =
          i == best ? 0 : hedge.size(rows.gap(i, best), rows.off(i) - rows.off(best));
      if (part == 0) continue;
      total += moves[last = i] = part * sign;
      sign = -sign;
    }
    if (total == 0) {
      total = moves[last];
      moves[last] *= 2;
    }
    moves[best] = -total;
  }
  Elements y = Elements::numbers(moves.size());
  std::size_t next = 0;
  for_each_position(rows.view, [&](std::int64_t i) {
    numbers_of(y)[i] = numbers_of(p.result)[i] + moves[next++];
  });
  return y;
}

template <class Join>
Elements scan(const Passage& p) {
  const Rows rows(p);
  Elements y = Elements::numbers(rows.own.size());
  std::size_t next = 0;
  double total = 0;
  for_each_position(rows.view, [&](std::int64_t i) {
    const double term = numbers_of(rows.own)[next];
    numbers_of(y)[i] = total = next++ % rows.length == 0 ? term : Join{}(total, term);
  });
  return y;
}

/// The member's values are sorted. An index or a rank is unknown wherever an element is within
/// reach of another, which the oracle's own rule finds.
Elements sort_rows(const Passage& p) {
  const bool of_values = !is_jump(p.step);
  const Hedge hedge(p);
  std::vector<Range> reaches;
  for (std::size_t i = 0; i < p.own[0]->elements.size(); ++i) {
    const double own = numbers_of(*p.own[0])[i];
    const double right = numbers_of(*p.right[0])[i];
    const double off = std::abs(deviation(own, right));
    Range& x = reaches.emplace_back(Range::exactly(of_values ? own : right));
    if (!of_values && hedge.size(0, off) > 0) x.widen(reach_in_deviations * off);
    if (std::isnan(own) && !std::isnan(right)) x = Range::anything(right);
  }
  const Ranges x{compute_type(p.own[0]->dtype), p.own[0]->shape, reaches};
  Ranges y{p.result.dtype, p.result.shape};
  Setting setting = p.step.setting;
  setting.jumps = Jumps::open;
  (*p.step.rule)({setting, *p.step.node, std::array{&x}, y});
  return each_result(p, [&](std::size_t i, double) {
    const Range range = y.elements[i];
    return (of_values ? !range.may_be_nan : range.is_point()) ? range.value : not_a_number;
  });
}

/// For integer arithmetic that is not smooth.
Elements exact_or_unknown(const Passage& p) {
  const Input a(p, 0);
  const Input b(p, 1);
  return each_result(p, [&](std::size_t i, double y) {
    return a.off(i) == 0 && b.off(i) == 0 ? y : not_a_number;
  });
}

/// The second operand, with NaN for each index that is not the right one.
Ranges sure_indices(const Passage& p) {
  Ranges x{p.own[1]->dtype, p.own[1]->shape, values_of(p.own[1]->elements)};
  for (std::size_t i = 0; i < x.elements.size(); ++i) {
    if (numbers_of(x)[i] != numbers_of(*p.right[1])[i]) numbers_of(x)[i] = not_a_number;
  }
  return x;
}

Elements scatter(const Passage& p) {
  const Elements indices = sure_indices(p).elements;
  const std::size_t count = indices.size();
  const std::int64_t axis = p.step.node->attributes.integer("axis");
  const std::int64_t size = p.result.shape[axis];
  const std::size_t inner = element_count(sizes_of(p.result.shape, axis + 1));
  Elements y = values_of(p.own[0]->elements);
  const double* updates = numbers_of(*p.own[2]);
  for (std::size_t row = 0; row * inner < p.own[2]->elements.size(); ++row) {
    const std::int64_t place = place_of(indices[row % count], size);
    if (place < 0) return each_result(p, [](std::size_t, double) { return not_a_number; });
    double* to = numbers_of(y) + (((row / count * size) + place) * inner);
    for (std::size_t j = 0; j < inner; ++j) to[j] += updates[(row * inner) + j];
  }
  return y;
}

Elements move(const Passage& p) {
  std::vector<const Ranges*> operands(p.own.begin(), p.own.end());
  const Ranges indices = operands.size() == 2 ? sure_indices(p) : Ranges{};
  if (operands.size() == 2) operands[1] = &indices;
  Ranges y{p.result.dtype, p.result.shape};
  (*p.step.rule)({p.step.setting, *p.step.node, operands, y});
  return y.elements.planes().are_points() ? y.elements : values_of(y.elements);
}

/// The right product, and what the deviations add. A few digits of that are enough.
Elements multiply(const Passage& p) {
  using Terms = Product::Terms;
  const auto suits = [](const Ranges& x) {
    return are_moderate({numbers_of(x), x.elements.size()}, Terms::rough);
  };
  Elements y = values_of(p.result.elements);
  for (std::size_t side = 0; side < 2; ++side) {
    const double* own = numbers_of(*p.own[side]);
    const double* right = numbers_of(*p.right[side]);
    if (own == right) continue;
    const std::size_t count = p.own[side]->elements.size();
    const Ranges off{p.own[side]->dtype, p.own[side]->shape, Elements::numbers(count)};
    std::transform(own, own + count, right, numbers_of(off), std::minus());
    const Ranges& other = side == 0 ? *p.own[1] : *p.right[0];
    if (!is_float(p.result.dtype) || !suits(off) || !suits(other))
      return matrix_products(*p.own[0], *p.own[1], Terms::as_they_are).elements;
    const Ranges more =
        matrix_products(side == 0 ? off : other, side == 0 ? other : off, Terms::rough);
    std::transform(numbers_of(y), numbers_of(y) + y.size(), numbers_of(more), numbers_of(y),
                   std::plus());
  }
  return y;
}

using MemberRule = Elements (*)(const Passage&);

const std::map<std::string_view, MemberRule> member_rules{
    {"equal", compare},
    {"not_equal", compare},
    {"less", compare},
    {"less_equal", compare},
    {"greater", compare},
    {"greater_equal", compare},
    {"floor", [](const Passage& p) { return make_whole(p, 0); }},
    {"ceil", [](const Passage& p) { return make_whole(p, 0); }},
    {"round", [](const Passage& p) { return make_whole(p, 0.5); }},
    {"cast", convert},
    {"truncate_mod", take_remainder},
    {"abs", take_magnitude},
    {"minimum", [](const Passage& p) { return take_extreme(p, false); }},
    {"maximum", [](const Passage& p) { return take_extreme(p, true); }},
    {"select", choose},
    {"either", take_either},
    {"sum", [](const Passage& p) { return reduce(p, 0, std::plus<>{}); }},
    {"prod", [](const Passage& p) { return reduce(p, 1, std::multiplies<>{}); }},
    {"min", [](const Passage& p) { return find_extreme(p, false); }},
    {"max", [](const Passage& p) { return find_extreme(p, true); }},
    {"cumsum", scan<std::plus<>>},
    {"cumprod", scan<std::multiplies<>>},
    {"order", sort_rows},
    {"bitwise_and", exact_or_unknown},
    {"bitwise_or", exact_or_unknown},
    {"bitwise_xor", exact_or_unknown},
    {"shift_left", exact_or_unknown},
    {"shift_right", exact_or_unknown},

    {"scatter_add", scatter},
    {"matmul", multiply},
};

}  // namespace

Elements pass_through(const Passage& p) {
  if (p.step.kind == Plan::Step::Kind::winner) return mark_winners(p);
  if (!p.step.is_primitive()) return p.own.back()->elements;
  const Node& node = *p.step.node;
  if (node.op->kind == Op::Kind::movement) return move(p);
  if (node.name() == "div" && !is_float(p.result.dtype)) return exact_or_unknown(p);
  const auto rule = member_rules.find(node.name());
  return rule == member_rules.end() ? compute(p) : rule->second(p);
}

}  // namespace opdiff
