#include "trial/trial.hpp"

#include "tensor/random.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

Trial plain_trial(TrialId id, const Graph& graph, const Fill& fill, std::uint64_t seed) {
  Trial trial{.id = std::move(id), .seed = seed, .graph = graph};
  for (ValueId input = 0; input < graph.inputs().size(); ++input) {
    trial.fills.push_back(fill);
    trial.inputs.push_back({Layout::dense(graph.type(input).shape)});
  }
  for (const ValueId output : graph.outputs()) {
    trial.outputs.push_back({Layout::dense(graph.type(output).shape)});
  }
  return trial;
}

bool is_plain(const Trial& trial) {
  const auto plain = [](const Placement& p) {
    return !p.shares && !p.remote && p.layout == Layout::dense(p.layout.shape);
  };
  return std::ranges::all_of(trial.inputs, plain) && std::ranges::all_of(trial.outputs, plain);
}

Shape stored_shape(Shape shape, const Shape& strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape;
}

Tensor repeated_to(const Tensor& stored, const Shape& shape) {
  return gathered(stored.dtype(), stored.storage().data(), stored.layout().broadcast_to(shape));
}

Tensor input_of(const Trial& trial, ValueId input, std::int64_t first,
                std::optional<std::int64_t> rows) {
  if (const auto& constant = trial.graph.inputs()[input].constant) {
    return gathered(constant->dtype(), constant->storage().data(), constant->layout());
  }
  if (const auto same = trial.inputs[input].shares) return input_of(trial, *same, first, rows);
  const Type& type = trial.graph.type(input);
  const Fill& fill = trial.fills[input];
  const std::uint64_t key = random_bits(random_key(trial.seed, trial.id.text()), input);
  Shape shape = type.shape;
  if (rows) {
    shape[0] = *rows;
    return fill.generate(type.dtype, shape, key, first * element_count(sizes_of(shape, 1)));
  }
  shape = stored_shape(shape, trial.inputs[input].layout.strides);
  const Tensor values = fill.generate(type.dtype, shape, key);
  return shape == type.shape ? values : repeated_to(values, type.shape);
}

}  // namespace opdiff
