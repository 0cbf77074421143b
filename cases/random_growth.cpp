#include "cases/random_growth.hpp"

#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"
#include "tensor/number.hpp"
#include "trial/trial.hpp"

namespace opdiff {
namespace {

constexpr double largest_float = 3e4;  // f16 holds it
constexpr double largest_integer = 1e6;
constexpr double least_telling = 1e-4;
/// A range counts as tight if its radius is at most this part of its value.
constexpr double tight = 0.125;
constexpr int tries = 4;

/// Whether enough is left in the elements, and few enough are vague, to go on computing with them.
bool is_lively(const Ranges& ranges) {
  const std::int64_t count = std::ssize(ranges.elements);
  double typical = 0;
  for (const Range& x : ranges.elements) typical += std::abs(x.value) / static_cast<double>(count);
  std::int64_t telling = 0;
  std::int64_t vague = 0;
  for (const Range& x : ranges.elements) {
    const double size = std::abs(x.value);
    telling += size >= least_telling && x.radius() <= tight * size ? 1 : 0;
    vague += x.radius() > tight * std::max(size, typical) ? 1 : 0;
  }
  return 32 * telling >= count && 8 * vague <= count;
}

/// A shape of `rank` with as many elements, made by joining and splitting axes.
Shape with_rank(Shape shape, std::size_t rank, Random& random) {
  if (shape.empty()) shape = {1};
  while (shape.size() > std::max<std::size_t>(rank, 1)) {
    const auto axis = shape.begin() + random.below(shape.size() - 1);
    *(axis + 1) *= *axis;
    shape.erase(axis);
  }
  while (shape.size() < rank) {
    const auto longest = std::ranges::max_element(shape);
    Shape factors{1};
    for (std::int64_t factor = 2; factor * factor <= *longest; ++factor) {
      if (*longest % factor == 0) factors.push_back(factor);
    }
    const std::int64_t factor = random.pick(factors);
    *longest /= factor;
    shape.insert(longest, factor);
  }
  return shape;
}

}  // namespace

std::pair<Layout, std::string> Arrangement::draw(const Shape& shape, bool written,
                                                 Random& random) const {
  if (random.below(100) < percent) {
    const ViewKind& kind = *random.pick(kinds);
    Random fixed(key.value_or(0));
    const auto layout =
        written && !kind.writable ? std::nullopt : kind.make(shape, key ? fixed : random);
    if (layout) return {*layout, kind.name};
  }
  return {Layout::dense(shape), ""};
}

Leaf make_leaf(const std::string& name, const Type& type, const Fill& fill,
               const Arrangement& arrangement, Random& random) {
  auto [layout, view] = arrangement.draw(type.shape, false, random);
  const Shape stored = stored_shape(type.shape, layout.strides);
  const Tensor values = fill.generate(type.dtype, stored, random.below(INT64_MAX));
  return {input(name, type.dtype, type.shape),
          Fill(fill.name(), [values](const Fill::Element& e) { return values.at(e.index); }),
          std::move(layout), std::move(view), exactly(repeated_to(values, type.shape))};
}

bool is_checkable(const Ranges& ranges) {
  const double largest = is_float(ranges.dtype) ? largest_float : largest_integer;
  const auto moderate = [&](const Range& x) {
    return x.is_finite() && std::max(-x.low, x.high) <= largest;
  };
  const auto zero = [](const Range& x) { return x.value == 0; };
  const auto far_from_zero = [](const Range& x) { return 2 * x.radius() < std::abs(x.value); };
  return std::ranges::all_of(ranges.elements, moderate) &&
         (std::ranges::all_of(ranges.elements, zero) ||
          std::ranges::any_of(ranges.elements, far_from_zero));
}

std::optional<std::size_t> Growth::value_like(const Type& type) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (values_[i].value.type() != type) continue;
    // What no node reads yet is likelier, so that branches join again.
    found.insert(found.end(), values_[i].is_read ? 1 : 3, i);
  }
  return found.empty() ? std::nullopt : std::optional(random_.pick(found));
}

bool Growth::add(const Piece& piece, std::optional<std::size_t> anchor, bool share) {
  const Graph& graph = piece.graph;
  Values operands;
  std::vector<Ranges> ranges;
  std::vector<std::size_t> read;
  std::vector<Leaf> leaves;
  std::vector<Grown> shareable;
  for (std::size_t i = 0; i < piece.fills.size(); ++i) {
    const Type& type = graph.type(i);
    std::optional<std::size_t> old = piece.joint == i ? anchor : std::nullopt;
    if (!old && share && piece.takes_any_value[i] && random_.below(2) == 0) old = value_like(type);
    if (old) {
      read.push_back(*old);
      operands.push_back(values_[*old].value);
      ranges.push_back(values_[*old].ranges);
    } else if (anchor && random_.below(type.shape.empty() ? 2 : 16) == 0) {
      const Tensor fixed =
          piece.fills[i].generate(type.dtype, type.shape, random_.below(INT64_MAX));
      operands.push_back(constant(fixed));
      ranges.push_back(exactly(fixed));
    } else {
      std::string name = graph.inputs()[i].name;
      if (!leaves_.empty()) name += "_" + std::to_string(leaves_.size() + leaves.size());
      leaves.push_back(make_leaf(name, type, piece.fills[i], arrangement_, random_));
      operands.push_back(leaves.back().value);
      ranges.push_back(leaves.back().ranges);
      if (piece.takes_any_value[i])
        shareable.push_back({operands.back(), ranges.back(), false, true});
    }
  }
  static const Contract contract;
  std::vector<Ranges> results = evaluate(graph, std::move(ranges), contract, Sums::quick);
  if (!std::ranges::all_of(results, is_checkable) || !is_lively(results[0])) return false;

  for (const std::size_t index : read) values_[index].is_read = true;
  leaves_.insert(leaves_.end(), leaves.begin(), leaves.end());
  values_.insert(values_.end(), shareable.begin(), shareable.end());
  newest_ = values_.size();
  nodes_ += std::ssize(graph.nodes());
  const Values made = picked(replay(graph, operands), graph.outputs());
  for (std::size_t i = 0; i < made.size(); ++i)
    values_.push_back({made[i], std::move(results[i]), true});
  return true;
}

bool Growth::attach(const Family& family, std::optional<std::size_t> anchor, bool share,
                    std::int64_t room) {
  site_.anchor = anchor ? std::optional(values_[*anchor].value.type()) : std::nullopt;
  int evaluated = 0;
  for (int attempt = 0; attempt < (anchor ? tries : 4 * tries); ++attempt) {
    const std::optional<Piece> piece = fit(family[random_.below(family.size())], site_, random_);
    if (!piece || std::ssize(piece->graph.nodes()) > room ||
        !fits_in(piece->graph, most_elements_, 8 * most_elements_)) {
      continue;
    }
    if (add(*piece, anchor, share)) return true;
    // With no other operand to draw again, the same values would fail in the same way.
    if (anchor && (piece->fills.size() == 1 || ++evaluated == 2)) break;
  }
  return false;
}

/// Makes the value more like what the family takes: in dtype, else in rank, else in its values.
bool Growth::adapt(const Family& family, std::size_t anchor) {
  const CaseData& data = family[random_.below(family.size())].data;
  const Type type = values_[anchor].value.type();
  const Value x = input("x", type.dtype, type.shape);
  const auto same_rank = [&](const Shapes& s) { return s[0].size() == type.shape.size(); };
  Value y;
  if (std::ranges::count(data.dtypes, type.dtype) == 0) {
    y = cast(x, std::ranges::count(data.dtypes, site_.dtype) > 0 ? site_.dtype : data.dtypes[0]);
  } else if (std::ranges::none_of(data.shapes, same_rank)) {
    y = reshape(x, with_rank(type.shape, random_.pick(data.shapes)[0].size(), random_));
  } else if (is_arithmetic_float(type.dtype)) {
    y = random_.below(2) == 0 ? abs(x) + 0.5
                              : call(random_.below(2) == 0 ? "sigmoid" : "tanh", {x});
  } else {
    return false;
  }
  return add({Graph({x}, {y}), {Fill::normal}, {true}, 0}, anchor, false);
}

bool Growth::branch(const Family& family, std::int64_t room) {
  const std::size_t anchor = random_.below(4) == 0 ? random_.below(values_.size()) : newest_;
  if (attach(family, anchor, true, room)) return true;
  if (attach(family, random_.below(values_.size()), true, room)) return true;
  const auto before = std::tuple(values_.size(), newest_, nodes_, values_[anchor].is_read);
  if (room > 2 && adapt(family, anchor) &&
      attach(family, newest_, true, room - (nodes_ - std::get<2>(before)))) {
    return true;
  }
  std::size_t count = 0;
  std::tie(count, newest_, nodes_, values_[anchor].is_read) = before;
  values_.resize(count);
  return false;
}

Values Growth::outputs(std::int64_t percent) {
  Values found;
  for (const Grown& grown : values_) {
    if (grown.is_result && (!grown.is_read || random_.below(100) < percent))
      found.push_back(grown.value);
  }
  return found;
}

}  // namespace opdiff
