#include "shrink/materialised.hpp"

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

Fill fill_from(const Tensor& dense) {
  return {"given", [dense](const Fill::Element& e) {
            return decode(dense.dtype(), &dense.storage()[e.index * size_of(dense.dtype())]);
          }};
}

/// Whether no two elements share a place, leaving aside axes of stride 0 if `may_repeat`.
bool is_orderly(const Layout& layout, bool may_repeat) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1 && !(may_repeat && layout.strides[axis] == 0))
      axes.emplace_back(std::abs(layout.strides[axis]), layout.shape[axis]);
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [stride, length] : axes) {
    if (stride <= reach) return false;
    reach += stride * (length - 1);
  }
  return true;
}

void check_place(const MaterialisedTrial& materialised, const Placement& place, const Type& type,
                 bool is_input, const std::string& name) {
  const Layout& layout = place.layout;
  require(layout.shape == type.shape && layout.strides.size() == type.shape.size(),
          "{} is {}, and its layout has other axes", name, to_string(type));
  const std::int64_t most = 4 * largest_draft_bytes / size_of(type.dtype);
  require(layout.offset >= 0 && layout.offset <= most, "the offset of {} is out of range", name);
  std::int64_t first = layout.offset;
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(type.shape[axis] - 1, 0);
    const std::int64_t longest = most / std::max<std::int64_t>(steps, 1);
    require(layout.strides[axis] >= -longest && layout.strides[axis] <= longest,
            "a stride of {} is out of range", name);
    first += std::min<std::int64_t>(layout.strides[axis], 0) * steps;
  }
  if (element_count(type.shape) > 0) {
    require(first >= 0, "{} starts before its buffer", name);
    require(is_orderly(layout, is_input), "elements of {} overlap", name);
  }
  if (!place.shares) return;
  require(*place.shares < materialised.inputs.size(), "{} shares the buffer of no input", name);
  const MaterialisedTrial::Input& other = materialised.inputs[*place.shares];
  require(!other.place.shares && !other.constant && other.values.dtype() == type.dtype &&
              other.place.layout == layout,
          "{} cannot share the buffer of {}", name, other.name);
}

void check_indices(const MaterialisedTrial& materialised, const Built& built) {
  std::optional<RightValues> values;
  for (const MaterialisedTrial::Step& step : materialised.steps) {
    const Op& op = find_op(step.op);
    if (!op.indexes) continue;
    const std::int64_t limit = op.indexes(built[step.operands[0]].shape(), step.attributes);
    const MaterialisedTrial::Ref& ref = step.operands[1];
    if (ref.step && !values) values = right_values(materialised);
    for (const double index :
         (ref.step ? values->at(ref) : materialised.inputs[ref.index].values).values())
      require(is_valid_index(index, limit, step.attributes), "an index of {} is out of range",
              step.op);
  }
}

/// A graph puts its nodes in an order of its own, so they are matched from the outputs back.
std::vector<std::string> node_names(const MaterialisedTrial& materialised, const Graph& graph) {
  if (std::ranges::all_of(materialised.steps, &std::string::empty, &MaterialisedTrial::Step::name))
    return {};
  std::vector<std::optional<std::size_t>> makers(graph.types().size());
  for (std::size_t i = 0; i < materialised.outputs.size(); ++i)
    makers[graph.outputs()[i]] = materialised.outputs[i].value.step;
  std::vector<std::string> names(graph.nodes().size());
  for (std::size_t n = names.size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    for (const ValueId id : node.outputs) {
      if (!makers[id]) continue;
      const MaterialisedTrial::Step& step = materialised.steps[*makers[id]];
      names[n] = step.name;
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        makers[node.inputs[i]] = step.operands[i].step;
    }
  }
  return names;
}

}  // namespace

Built::Built(const MaterialisedTrial& materialised, const Make& make) {
  for (const MaterialisedTrial::Input& in : materialised.inputs) {
    inputs.push_back(in.constant ? constant(in.values)
                                 : input_like({.name = in.name, .is_upstream = in.is_upstream()},
                                              {in.values.dtype(), in.values.shape()}));
  }
  for (const MaterialisedTrial::Step& step : materialised.steps) {
    Values operands;
    for (const MaterialisedTrial::Ref& ref : step.operands) {
      require(!ref.step || ref.index < results.at(*ref.step).size(), "a result is missing");
      operands.push_back((*this)[ref]);
    }
    results.push_back(make ? make(results.size(), operands)
                           : call_all(step.op, operands, step.attributes));
  }
  for (const MaterialisedTrial::Output& output : materialised.outputs) {
    require(output.value.step && output.value.index < results.at(*output.value.step).size(),
            "an output is missing");
  }
}

bool is_too_large(const Graph& graph) {
  std::int64_t bytes = 0;
  for (const Type& type : graph.types()) {
    if (element_count(type.shape) > most_draft_elements) return true;
    bytes += element_count(type.shape) * size_of(type.dtype);
  }
  return bytes > largest_draft_bytes;
}

Tensor stored_part(const Tensor& dense, const Layout& layout) {
  Layout part = dense.layout();
  part.shape = stored_shape(part.shape, layout.strides);
  return part.shape == dense.shape() ? dense
                                     : gathered(dense.dtype(), dense.storage().data(), part);
}

MaterialisedTrial materialise(const Trial& trial) {
  const Graph& graph = trial.graph;
  MaterialisedTrial materialised{.id = trial.id,
                                 .runs = trial.runs,
                                 .threads = trial.threads,
                                 .may_be_partial = trial.may_be_partial,
                                 .twin_is_resized = trial.twin_is_resized};
  std::vector<MaterialisedTrial::Ref> refs;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    const Graph::Input& source = graph.inputs()[id];
    materialised.inputs.push_back(
        {source.name, input_of(trial, id), trial.inputs[id], source.constant.has_value()});
    refs.push_back({std::nullopt, id});
  }
  for (const Node& node : graph.nodes()) {
    const std::size_t n = materialised.steps.size();
    MaterialisedTrial::Step& step =
        materialised.steps.emplace_back(MaterialisedTrial::Step{node.name(), {}, node.attributes});
    if (n < trial.node_names.size()) step.name = trial.node_names[n];
    for (const ValueId id : node.inputs) step.operands.push_back(refs[id]);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) refs.push_back({n, i});
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i)
    materialised.outputs.push_back({refs[graph.outputs()[i]], trial.outputs[i]});
  if (trial.twin) materialised.twin = std::make_shared<MaterialisedTrial>(materialise(*trial.twin));
  return materialised;
}

Trial trial_of(const MaterialisedTrial& materialised) {
  const Built built(materialised);
  Trial trial{.id = materialised.id};
  for (const MaterialisedTrial::Input& in : materialised.inputs) {
    check_place(materialised, in.place, built.inputs[trial.inputs.size()].type(), true, in.name);
    require(in.place.shares.value_or(0) <= trial.inputs.size(),
            "{} shares the buffer of a later input", in.name);
    trial.fills.push_back(fill_from(stored_part(in.values, in.place.layout)));
    trial.inputs.push_back(in.place);
  }
  Values outputs;
  for (const MaterialisedTrial::Output& output : materialised.outputs) {
    const Value& value = built[output.value];
    require(std::ranges::count(materialised.outputs, output.value,
                               &MaterialisedTrial::Output::value) == 1,
            "an output is listed twice");
    check_place(materialised, output.place, value.type(), false,
                fmt::format("output {}", outputs.size()));
    outputs.push_back(value);
    trial.outputs.push_back(output.place);
  }
  require(!outputs.empty(), "it has no output");
  check_indices(materialised, built);
  trial.graph = Graph(built.inputs, outputs);
  trial.node_names = node_names(materialised, trial.graph);
  trial.runs = materialised.runs;
  trial.threads = materialised.threads;
  trial.may_be_partial = materialised.may_be_partial;
  if (materialised.twin) trial.twin = std::make_shared<Trial>(trial_of(*materialised.twin));
  trial.twin_is_resized = materialised.twin && materialised.twin_is_resized;
  return trial;
}

RightValues right_values(const MaterialisedTrial& materialised) {
  RightValues values;
  for (std::size_t i = 0; i < materialised.inputs.size(); ++i)
    values.emplace(MaterialisedTrial::Ref{std::nullopt, i}, materialised.inputs[i].values);
  const Contract contract;
  for (std::size_t n = 0; n < materialised.steps.size(); ++n) {
    const MaterialisedTrial::Step& step = materialised.steps[n];
    Values operands;
    std::vector<Tensor> tensors;
    for (const MaterialisedTrial::Ref& ref : step.operands) {
      const Tensor& tensor = tensors.emplace_back(values.at(ref));
      operands.push_back(input("operand", tensor.dtype(), tensor.shape()));
    }
    const Graph alone(operands, call_all(step.op, operands, step.attributes));
    std::size_t index = 0;
    for (const Ranges& result : evaluate(alone, tensors, contract, Sums::quick)) {
      std::vector<double> numbers;
      for (const Range& element : result.elements) numbers.push_back(element.value);
      values.emplace(MaterialisedTrial::Ref{n, index++},
                     Tensor(result.dtype, result.shape, numbers));
    }
  }
  return values;
}

}  // namespace opdiff
