#include "graph/blocks.hpp"

#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// All the values of a block may have this many times the elements of its largest.
constexpr double values_in_a_block = 32;
/// A half that holds more than this share of the whole does too much of its work twice.
constexpr double largest_half = 0.85;
/// An element's size is measured against its row. So rows stay this long, unless a block would then
/// be this many times too large.
constexpr std::int64_t shortest_row = 256;
constexpr double far_too_large = 8;

}  // namespace

Tensor GraphBlock::share_of(const Tensor& whole, ValueId value) const {
  const Shape& shape = graph.type(value).shape;
  return shape == whole.shape() ? whole : window_in(whole, origins[value], shape);
}

std::vector<Tensor> GraphBlock::share_of(const std::vector<Tensor>& inputs) const {
  std::vector<Tensor> shares;
  for (ValueId id = 0; id < std::min(inputs.size(), graph.inputs().size()); ++id)
    shares.push_back(share_of(inputs[id], id));
  return shares;
}

Blocks::Blocks(const Graph& graph, Filter filter, double elements)
    : graph_(graph), filter_(std::move(filter)), elements_(elements) {
  std::vector<Half> path;
  divide(graph, path);
}

std::optional<std::size_t> Blocks::best_of(const Graph& graph, const std::vector<GraphCut>& cuts,
                                           std::int64_t shortest) const {
  std::optional<std::size_t> best;
  double least = infinity;
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const GraphCut& cut = cuts[i];
    const Shape& shape = graph.type(graph.outputs()[0]).shape;
    const bool cuts_rows = cut.axis_of(graph.outputs()[0]) + 1 == std::ssize(shape);
    if ((filter_ && !filter_(graph, cut)) || (cuts_rows && shape.back() < 2 * shortest)) continue;
    const double share = (1 + (cut.elements(0) / cut.elements(cut.length()))) / 2;
    // An outer axis keeps memory in one piece, so an inner one must be clearly better.
    if (share > largest_half || share > 0.95 * least) continue;
    best = i;
    least = share;
  }
  return best;
}

std::optional<Blocks::Half> Blocks::first_half_of(const Graph& graph, const Footprint& footprint,
                                                  bool is_whole,
                                                  std::vector<GraphCut>& cuts) const {
  const double excess =
      std::max(footprint.largest, footprint.elements / values_in_a_block) / elements_;
  if (excess <= (is_whole ? 2 : 1)) return std::nullopt;
  cuts = GraphCut::all_of(graph);
  std::optional<std::size_t> best = best_of(graph, cuts, shortest_row);
  if (!best && excess > far_too_large) best = best_of(graph, cuts, 1);
  return best ? std::optional(Half{*best, 0, cuts[*best].length() / 2}) : std::nullopt;
}

void Blocks::divide(const Graph& graph, std::vector<Half>& path) {
  std::vector<GraphCut> cuts;
  const Footprint footprint = footprint_of(graph);
  const std::optional<Half> first = first_half_of(graph, footprint, path.empty(), cuts);
  if (!first) {
    most_elements_ = std::max(most_elements_, footprint.elements);
    paths_.push_back(path);
    return;
  }
  const GraphCut& cut = cuts[first->cut];
  for (const Half& half : {*first, {first->cut, first->count, cut.length() - first->count}}) {
    path.push_back(half);
    divide(cut.part(half.first, half.count), path);
    path.pop_back();
  }
}

GraphBlock Blocks::around(const Graph& graph, ValueId value, Shape element, double elements) {
  Blocks one;
  one.graph_ = graph;
  one.elements_ = elements;
  std::vector<Half>& path = one.paths_.emplace_back();
  std::vector<GraphCut> cuts;
  for (Graph part = graph; std::optional<Half> half =
                               one.first_half_of(part, footprint_of(part), path.empty(), cuts);) {
    const GraphCut& cut = cuts[half->cut];
    const int axis = cut.axis_of(value);
    const std::int64_t border = part.type(value).shape[axis] / cut.length() * half->count;
    if (element[axis] >= border) {
      element[axis] -= border;
      half = {half->cut, half->count, cut.length() - half->count};
    }
    path.push_back(*half);
    part = cut.part(half->first, half->count);
  }
  return one[0];
}

GraphBlock Blocks::operator[](std::size_t index) const {
  GraphBlock block{graph_};
  for (const Type& type : graph_.types()) block.origins.emplace_back(type.shape.size());
  for (const Half& half : paths_[index]) {
    const GraphCut cut = GraphCut::all_of(block.graph)[half.cut];
    for (ValueId id = 0; id < block.origins.size(); ++id) {
      if (const int axis = cut.axis_of(id); axis >= 0)
        block.origins[id][axis] += block.graph.type(id).shape[axis] / cut.length() * half.first;
    }
    block.graph = cut.part(half.first, half.count);
  }
  return block;
}

}  // namespace opdiff
