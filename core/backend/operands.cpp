#include "backend/operands.hpp"

namespace opdiff {

std::map<ValueId, TensorRef> locate(const Program& program) {
  std::map<ValueId, TensorRef> located;
  const auto add = [&](ValueId id, const Argument& argument) {
    located[id] = {program.graph.type(id).dtype, argument.layout, argument.buffer};
  };
  for (ValueId id = 0; id < program.inputs.size(); ++id) add(id, program.inputs[id]);
  for (std::size_t i = 0; i < program.outputs.size(); ++i)
    add(program.graph.outputs()[i], program.outputs[i]);
  return located;
}

std::vector<TensorRef> tensors_of_node(const Program& program) {
  const std::map<ValueId, TensorRef> located = locate(program);
  const Node& node = program.graph.nodes().at(0);
  std::vector<TensorRef> tensors;
  for (const auto& ids : {node.inputs, node.outputs}) {
    for (const ValueId id : ids) {
      if (!located.contains(id)) return {};
      tensors.push_back(located.at(id));
    }
  }
  return tensors;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  if (layout.shape == shape) return layout;
  Layout result = Layout::dense(shape);
  result.offset = layout.offset;
  if (layout.is_dense()) return result;
  // Each run of evenly spaced elements can be split, from the back, into any sizes that fill it.
  Layout runs = layout;
  merge_axes({&runs, 1});
  std::int64_t stride = 1;
  std::int64_t left = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (left == 1 && shape[axis] > 1) {
      left = runs.shape.back();
      stride = runs.strides.back();
      runs.shape.pop_back();
      runs.strides.pop_back();
    }
    if (left % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

}  // namespace opdiff
