#include "shrink/draft.hpp"

#include "graph/op.hpp"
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

void check_place(const Draft& draft, const Placement& place, const Type& type, bool is_input,
                 const std::string& name) {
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
  require(*place.shares < draft.inputs.size(), "{} shares the buffer of no input", name);
  const Draft::Input& other = draft.inputs[*place.shares];
  require(!other.place.shares && !other.constant && other.values.dtype() == type.dtype &&
              other.place.layout == layout,
          "{} cannot share the buffer of {}", name, other.name);
}

void check_indices(const Draft& draft, const Built& built) {
  std::optional<DraftValues> values;
  for (const Draft::Step& step : draft.steps) {
    const Op& op = find_op(step.op);
    if (!op.indexes) continue;
    const auto limit =
        static_cast<double>(op.indexes(built[step.operands[0]].shape(), step.attributes));
    const Draft::Ref& ref = step.operands[1];
    if (ref.step && !values) values = right_values(draft);
    for (const double index :
         (ref.step ? values->at(ref) : draft.inputs[ref.index].values).values())
      require(index >= -limit && index < limit, "an index of {} is out of range", step.op);
  }
}

/// A graph puts its nodes in an order of its own, so they are matched from the outputs back.
std::vector<std::string> node_names(const Draft& draft, const Graph& graph) {
  if (std::ranges::all_of(draft.steps, &std::string::empty, &Draft::Step::name)) return {};
  std::vector<std::optional<std::size_t>> makers(graph.types().size());
  for (std::size_t i = 0; i < draft.outputs.size(); ++i)
    makers[graph.outputs()[i]] = draft.outputs[i].value.step;
  std::vector<std::string> names(graph.nodes().size());
  for (std::size_t n = names.size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    for (const ValueId id : node.outputs) {
      if (!makers[id]) continue;
      const Draft::Step& step = draft.steps[*makers[id]];
      names[n] = step.name;
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        makers[node.inputs[i]] = step.operands[i].step;
    }
  }
  return names;
}

}  // namespace

Built::Built(const Draft& draft, const Make& make) {
  for (const Draft::Input& in : draft.inputs) {
    inputs.push_back(in.constant ? constant(in.values)
                                 : input(in.name, in.values.dtype(), in.values.shape()));
  }
  for (const Draft::Step& step : draft.steps) {
    Values operands;
    for (const Draft::Ref& ref : step.operands) {
      require(!ref.step || ref.index < results.at(*ref.step).size(), "a result is missing");
      operands.push_back((*this)[ref]);
    }
    results.push_back(make ? make(results.size(), operands)
                           : call_all(step.op, operands, step.attributes));
  }
  for (const Draft::Output& output : draft.outputs) {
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
  for (std::size_t axis = 0; axis < part.shape.size(); ++axis) {
    if (layout.strides[axis] == 0 && part.shape[axis] > 1) part.shape[axis] = 1;
  }
  return part.shape == dense.shape() ? dense
                                     : gathered(dense.dtype(), dense.storage().data(), part);
}

Draft draft_of(const Trial& trial) {
  const Graph& graph = trial.graph;
  Draft draft{.id = trial.id,
              .runs = trial.runs,
              .threads = trial.threads,
              .may_be_partial = trial.may_be_partial,
              .twin_is_resized = trial.twin_is_resized};
  std::vector<Draft::Ref> refs;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    const Graph::Input& source = graph.inputs()[id];
    draft.inputs.push_back(
        {source.name, input_of(trial, id), trial.inputs[id], source.constant.has_value()});
    refs.push_back({std::nullopt, id});
  }
  for (const Node& node : graph.nodes()) {
    const std::size_t n = draft.steps.size();
    Draft::Step& step = draft.steps.emplace_back(Draft::Step{node.name(), {}, node.attributes});
    if (n < trial.node_names.size()) step.name = trial.node_names[n];
    for (const ValueId id : node.inputs) step.operands.push_back(refs[id]);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) refs.push_back({n, i});
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i)
    draft.outputs.push_back({refs[graph.outputs()[i]], trial.outputs[i]});
  if (trial.twin) draft.twin = std::make_shared<Draft>(draft_of(*trial.twin));
  return draft;
}

Trial trial_of(const Draft& draft) {
  const Built built(draft);
  Trial trial{.id = draft.id};
  for (const Draft::Input& in : draft.inputs) {
    check_place(draft, in.place, built.inputs[trial.inputs.size()].type(), true, in.name);
    require(in.place.shares.value_or(0) <= trial.inputs.size(),
            "{} shares the buffer of a later input", in.name);
    trial.fills.push_back(fill_from(stored_part(in.values, in.place.layout)));
    trial.inputs.push_back(in.place);
  }
  Values outputs;
  for (const Draft::Output& output : draft.outputs) {
    const Value& value = built[output.value];
    require(std::ranges::count(draft.outputs, output.value, &Draft::Output::value) == 1,
            "an output is listed twice");
    check_place(draft, output.place, value.type(), false, fmt::format("output {}", outputs.size()));
    outputs.push_back(value);
    trial.outputs.push_back(output.place);
  }
  require(!outputs.empty(), "it has no output");
  check_indices(draft, built);
  trial.graph = Graph(built.inputs, outputs);
  trial.node_names = node_names(draft, trial.graph);
  trial.runs = draft.runs;
  trial.threads = draft.threads;
  trial.may_be_partial = draft.may_be_partial;
  if (draft.twin) trial.twin = std::make_shared<Trial>(trial_of(*draft.twin));
  trial.twin_is_resized = draft.twin && draft.twin_is_resized;
  return trial;
}

DraftValues right_values(const Draft& draft) {
  DraftValues values;
  for (std::size_t i = 0; i < draft.inputs.size(); ++i)
    values.emplace(Draft::Ref{std::nullopt, i}, draft.inputs[i].values);
  const Contract contract;
  for (std::size_t n = 0; n < draft.steps.size(); ++n) {
    const Draft::Step& step = draft.steps[n];
    Values operands;
    std::vector<Tensor> tensors;
    for (const Draft::Ref& ref : step.operands) {
      const Tensor& tensor = tensors.emplace_back(values.at(ref));
      operands.push_back(input("operand", tensor.dtype(), tensor.shape()));
    }
    const Graph alone(operands, call_all(step.op, operands, step.attributes));
    std::size_t index = 0;
    for (const Ranges& result : evaluate(alone, tensors, contract, Sums::quick)) {
      std::vector<double> numbers;
      for (const Range& element : result.elements) numbers.push_back(element.value);
      values.emplace(Draft::Ref{n, index++}, Tensor(result.dtype, result.shape, numbers));
    }
  }
  return values;
}

}  // namespace opdiff
