#include "trial/tiling.hpp"

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Whether each row lies wholly after the one before it.
bool rows_in_order(const Layout& layout) {
  const Layout row{sizes_of(layout.shape, 1), sizes_of(layout.strides, 1)};
  return std::ranges::min(layout.strides) > 0 && layout.strides[0] >= row.extent();
}

}  // namespace

Tiling::Tiling(const Trial& trial, std::int64_t elements_per_tile) {
  const auto elements = [](const Type& type) { return element_count(type.shape); };
  const Type largest = std::ranges::max(trial.graph.types(), {}, elements);
  if (elements(largest) <= 2 * elements_per_tile || largest.shape[0] == 1 ||
      std::ranges::any_of(trial.graph.types(), is_packed, &Type::dtype)) {
    return;
  }
  const std::int64_t rows = rows_ = largest.shape[0];
  const auto fits = [&](const Placement& p) {
    return !splits(p.layout.shape) || rows_in_order(p.layout);
  };
  if (!separable(trial.graph) || !std::ranges::all_of(trial.inputs, fits) ||
      !std::ranges::all_of(trial.outputs, fits)) {
    rows_ = 0;
    return;
  }
  const std::int64_t step =
      std::max<std::int64_t>(elements_per_tile / (elements(largest) / rows), 1);
  tiles_.clear();
  for (std::int64_t first = 0; first < rows; first += step) {
    tiles_.push_back({first, std::min(step, rows - first)});
  }
}

bool Tiling::separable(const Graph& graph) const {
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    if (graph.inputs()[id].constant && splits(graph.type(id).shape)) return false;
  }
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    if (node.definition) return separable(*node.definition);
    const Shape& result = graph.type(node.outputs[0]).shape;
    const auto cut = [&](ValueId id) { return splits(graph.type(id).shape); };
    if (std::ranges::none_of(node.inputs, cut)) return !splits(result);
    if (!splits(result)) return false;
    if (node.name() == "reshape") return true;
    if (node.op->kind == Op::Kind::reduction) return !contains(node.attributes.integers("axes"), 0);
    if (node.name() == "matmul") return result.size() == 2 && !cut(node.inputs[1]);
    return (node.op->kind == Op::Kind::elementwise || node.name() == "broadcast") &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             return !cut(id) || graph.type(id).shape.size() == result.size();
           });
  });
}

Shape Tiling::part(Shape shape, const Tile& tile) const {
  if (splits(shape)) shape[0] = tile.rows;
  return shape;
}

Tensor Tiling::part(const Tensor& tensor, const Tile& tile) const {
  if (!splits(tensor.shape())) return tensor;
  Shape origin(tensor.shape().size());
  origin[0] = tile.first;
  return window_in(tensor, origin, part(tensor.shape(), tile));
}

std::vector<Position> Tiling::positions(const Graph& graph, const Tile& tile) const {
  std::vector<Position> all;
  for (std::size_t i = 0; i < graph.outputs().size() && !is_whole(); ++i) {
    const Shape& shape = graph.type(graph.outputs()[i]).shape;
    all.push_back({Shape(shape.size()), shape});
    if (splits(shape)) all.back().origin[0] = tile.first;
  }
  return all;
}

Graph Tiling::part(const Graph& graph, const Tile& tile) const {
  if (is_whole()) return graph;
  Values inputs = sources_of(graph);
  for (ValueId id = 0; id < inputs.size(); ++id) {
    if (!splits(inputs[id].shape())) continue;
    inputs[id] =
        input_like(graph.inputs()[id], {inputs[id].dtype(), part(inputs[id].shape(), tile)});
  }
  const Values values = replay(graph, inputs, [&](const Node& node, const Values& operands) {
    if (!node.attributes.entries().contains("shape")) return same_node(node, operands);
    return call_all(node.name(), operands,
                    {{"shape", part(graph.type(node.outputs[0]).shape, tile)}});
  });
  return {inputs, picked(values, graph.outputs())};
}

}  // namespace opdiff
