#include "oracle/rules.hpp"

namespace opdiff {
namespace {

void transpose_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  e.result.elements =
      viewed(x, Layout::dense(x.shape).transposed(e.node.attributes.integers("order")));
}

void broadcast_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  e.result.elements = viewed(x, Layout::dense(x.shape).broadcast_to(e.result.shape));
}

void gather_rule(const Evaluation& e) {
  const Ranges& x = *e.operands[0];
  const std::int64_t axis = e.node.attributes.integer("axis");
  const std::int64_t size = x.shape[axis];
  const std::int64_t inner = element_count(sizes_of(x.shape, axis + 1));
  const std::int64_t outer = element_count(sizes_of(x.shape, 0, axis));
  auto out = e.result.elements.begin();
  for (std::int64_t block = 0; block < outer; ++block) {
    for (const Range& index : e.operands[1]->elements) {
      const std::int64_t place = place_of(index, size);
      out = place < 0
                ? std::fill_n(out, inner, Range::anything(not_a_number))
                : std::copy_n(x.elements.begin() + (((block * size) + place) * inner), inner, out);
    }
  }
}

}  // namespace

std::vector<Range> viewed(const Ranges& x, const Layout& view) {
  std::vector<Range> result;
  result.reserve(element_count(view.shape));
  for_each_position(view, [&](std::int64_t position) { result.push_back(x.elements[position]); });
  return result;
}

Rules movement_rules() {
  return {{"reshape", [](const Evaluation& e) { e.result.elements = e.operands[0]->elements; }},
          {"transpose", transpose_rule},
          {"broadcast", broadcast_rule},
          {"gather", gather_rule}};
}

}  // namespace opdiff
