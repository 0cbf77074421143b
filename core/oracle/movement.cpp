#include "oracle/rules.hpp"

namespace opdiff {
namespace {

void transpose_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  e.result.elements =
      x.elements.viewed(Layout::dense(x.shape).transposed(e.node.attributes.integers("order")));
}

void broadcast_rule(const Evaluation& e) {
  e.result.elements = e.operands[0]->broadcast_to(e.result.shape);
}

/// The results of an index that is not definite are those of any place that it may name.
void gather_unsure(const Evaluation& e, const Shape& places, const Planes& to) {
  const Ranges& x = *e.operands[0];
  const std::int64_t axis = e.node.attributes.integer("axis");
  const std::int64_t size = x.shape[axis];
  const std::int64_t inner = element_count(sizes_of(x.shape, axis + 1));
  std::map<std::array<std::int64_t, 2>, Range> hulls;  // tied indices share theirs
  for (std::int64_t out = 0; out < static_cast<std::int64_t>(e.size()); ++out) {
    const std::int64_t j = out / inner % std::ssize(places);
    if (places[j] >= 0) continue;
    const Range index = e.operands[1]->elements[j];
    const auto span = places_of(index, size, (1 << 16) / inner);
    const auto at = [&](std::int64_t place) {
      return (((out / inner / std::ssize(places) * size) + place) * inner) + (out % inner);
    };
    Range y = Range::anything(not_a_number);
    if (span) {
      const auto [hull, is_new] = hulls.try_emplace({at(span->first), span->second});
      for (std::int64_t place = span->first; is_new && place <= span->second; ++place)
        hull->second.include(x.elements[at(place)]);
      y = hull->second;
      y.value = x.elements[at(static_cast<std::int64_t>(index.value))].value;
    }
    to.set(out, y);
  }
}

void gather_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  const std::int64_t axis = e.node.attributes.integer("axis");
  const std::int64_t size = x.shape[axis];
  const std::int64_t inner = element_count(sizes_of(x.shape, axis + 1));
  const std::int64_t outer = element_count(sizes_of(x.shape, 0, axis));
  Shape places;
  places.reserve(e.operands[1]->elements.size());
  for (const Range index : e.operands[1]->elements) places.push_back(place_of(index, size));
  Elements result(e.size(), contains(places, -1) ? Elements::Form::intervals : x.elements.form());
  const Planes from = x.elements.planes();
  const Planes to = result.planes();
  std::size_t out = 0;
  for (std::int64_t block = 0; block < outer; ++block) {
    for (const std::int64_t place : places) {
      const std::int64_t first = ((block * size) + place) * inner;
      for (std::int64_t i = first; i < first + inner; ++i, ++out) {
        if (place < 0) continue;
        to.value[out] = from.value[i];
        to.low[out] = from.low[i];
        to.high[out] = from.high[i];
        to.flags[out] = from.flags[i] | from.common_flags;
      }
    }
  }
  if (contains(places, -1)) gather_unsure(e, places, to);
  e.result.elements = std::move(result);
}

/// An operand whose element `at` serves for all of a strip.
Strip::Operand repeated(const Planes& from, std::size_t at, OneVector& room) {
  room.value.fill(from.value[at]);
  room.low.fill(from.low[at]);
  room.high.fill(from.high[at]);
  room.flags.fill(from.flags[at] | from.common_flags);
  Planes planes = room.planes();
  if (from.are_points()) planes.low = planes.high = planes.value;
  return {planes, 0};
}

}  // namespace

std::optional<std::pair<std::int64_t, std::int64_t>> places_of(const Range& index,
                                                               std::int64_t size,
                                                               std::int64_t most) {
  if (!index.is_finite() || index.low < 0 || index.high >= static_cast<double>(size) ||
      index.high - index.low >= static_cast<double>(most)) {
    return std::nullopt;
  }
  return std::pair<std::int64_t, std::int64_t>(index.low, index.high);
}

Elements by_strips(Operands operands, const Shape& shape,
                   const std::function<void(const Strip&)>& make, Elements::Form form) {
  const std::size_t count = element_count(shape);
  Elements result =
      form == Elements::Form::points ? Elements::numbers(count) : Elements(count, form);
  if (result.empty()) return result;
  std::array<OneVector, 3> rooms;
  Strip strip{.out = result.planes(), .count = result.size()};
  const auto bind = [&](std::size_t k, const Elements& x, std::size_t at, bool moves) {
    strip.in[k] = moves ? Strip::Operand{x.planes().from(at), ~std::size_t{0}}
                        : repeated(x.planes(), at, rooms[k]);
  };
  const auto is_simple = [&](const Ranges* x) {
    return x->elements.size() == 1 || x->elements.size() == result.size();
  };
  std::vector<Layout> views;
  if (!std::ranges::all_of(operands, is_simple)) {
    for (const Ranges* x : operands) views.push_back(Layout::dense(x->shape).broadcast_to(shape));
    merge_axes(views);
  }
  if (views.empty() || views[0].shape.back() < static_cast<std::int64_t>(widest_vector)) {
    std::array<Elements, 3> whole;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const Elements& x = operands[k]->elements;
      if (!is_simple(operands[k])) whole[k] = x.viewed(views[k]);
      bind(k, is_simple(operands[k]) ? x : whole[k], 0, x.size() > 1 || result.size() == 1);
    }
    make(strip);
  } else {
    strip.count = views[0].shape.back();
    for (std::size_t first = 0; first < result.size(); first += strip.count) {
      for (std::size_t k = 0; k < operands.size(); ++k)
        bind(k, operands[k]->elements, views[k].position(first), views[k].strides.back() != 0);
      strip.out = result.planes().from(first);
      make(strip);
    }
  }
  result.seal();
  return result;
}

Rules movement_rules() {
  return {{"reshape", [](const Evaluation& e) { e.result.elements = e.operands[0]->elements; }},
          {"transpose", transpose_rule},
          {"broadcast", broadcast_rule},
          {"gather", gather_rule}};
}

}  // namespace opdiff
