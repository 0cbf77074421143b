// The edits of a trial's steps.

#include <algorithm>
#include <set>
#include <utility>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "shrink/edits.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Ref = MaterialisedTrial::Ref;

std::string unused_name(const std::string& stem,
                        const std::vector<MaterialisedTrial::Input>& inputs) {
  std::string name = stem;
  for (int n = 2; std::ranges::count(inputs, name, &MaterialisedTrial::Input::name) > 0; ++n)
    name = stem + std::to_string(n);
  return name;
}

}  // namespace

MaterialisedTrial tidied(const MaterialisedTrial& trial) {
  std::vector<bool> needed(trial.steps.size());
  for (const MaterialisedTrial::Output& output : trial.outputs) needed[*output.value.step] = true;
  for (std::size_t n = needed.size(); n-- > 0;) {
    for (const Ref& ref : trial.steps[n].operands) {
      if (needed[n] && ref.step) needed[*ref.step] = true;
    }
  }
  MaterialisedTrial result = trial;
  result.inputs.clear();
  result.steps.clear();
  std::map<std::size_t, std::size_t> steps;
  std::map<std::size_t, std::size_t> inputs;
  std::map<std::size_t, std::size_t> buffers;  // the first input that is left in each
  for (std::size_t n = 0; n < needed.size(); ++n) {
    if (!needed[n]) continue;
    steps[n] = result.steps.size();
    for (Ref& ref : result.steps.emplace_back(trial.steps[n]).operands) {
      if (!ref.step && inputs.emplace(ref.index, result.inputs.size()).second) {
        Placement& place = result.inputs.emplace_back(trial.inputs[ref.index]).place;
        const auto [buffer, is_first] =
            buffers.emplace(place.shares.value_or(ref.index), inputs[ref.index]);
        place.shares = is_first ? std::nullopt : std::optional(buffer->second);
      }
      ref = ref.step ? Ref{steps[*ref.step], ref.index} : Ref{std::nullopt, inputs[ref.index]};
    }
  }
  for (MaterialisedTrial::Output& output : result.outputs) {
    output.value.step = steps[*output.value.step];
    std::optional<ValueId>& shares = output.place.shares;
    if (shares) shares = buffers.contains(*shares) ? std::optional(buffers[*shares]) : std::nullopt;
  }
  return result;
}

MaterialisedTrial with_steps(const MaterialisedTrial& trial, const std::vector<bool>& kept,
                             const RightValues& values) {
  MaterialisedTrial result = trial;
  std::erase_if(result.outputs,
                [&](const MaterialisedTrial::Output& o) { return !kept[*o.value.step]; });
  std::map<Ref, Ref> cut;
  std::set<std::size_t> read;
  for (std::size_t n = 0; n < kept.size(); ++n) {
    MaterialisedTrial::Step& step = result.steps[n];
    for (std::size_t i = 0; kept[n] && i < step.operands.size(); ++i) {
      Ref& ref = step.operands[i];
      if (ref.step && kept[*ref.step]) read.insert(*ref.step);
      if (!ref.step || kept[*ref.step]) continue;
      if (cut.emplace(ref, Ref{std::nullopt, result.inputs.size()}).second) {
        // A result that is also an output lies where that output does.
        const auto output =
            std::ranges::find(trial.outputs, ref, &MaterialisedTrial::Output::value);
        const Tensor& tensor = values.at(ref);
        result.inputs.push_back(
            {unused_name(find_op(step.op).operand_name(i), result.inputs),
             tensor,
             {output == trial.outputs.end() ? tensor.layout() : output->place.layout}});
      }
      ref = cut.at(ref);
    }
  }
  for (const auto& [ref, tensor] : values) {
    if (ref.step && kept[*ref.step] && !read.contains(*ref.step) &&
        std::ranges::count(result.outputs, ref, &MaterialisedTrial::Output::value) == 0) {
      result.outputs.push_back({ref, {tensor.layout()}});
    }
  }
  return tidied(result);
}

MaterialisedTrial bypassed(MaterialisedTrial trial, std::size_t step, std::size_t operand) {
  const Ref from{step, 0};
  const Ref to = trial.steps[step].operands[operand];
  const Built built(trial);
  require(built[from].type() == built[to].type(), "the types differ");
  for (MaterialisedTrial::Step& later : trial.steps) std::ranges::replace(later.operands, from, to);
  std::erase_if(trial.outputs,
                [&](const MaterialisedTrial::Output& o) { return o.value.step == step; });
  return tidied(trial);
}

std::optional<MaterialisedTrial> inlined(const MaterialisedTrial& materialised) {
  Trial trial = trial_of(materialised);
  if (std::ranges::none_of(trial.graph.nodes(), [](const Node& n) { return !!n.definition; }))
    return std::nullopt;
  const auto without_notes = [](const Node& node, const Values& operands) {
    return node.name() == "either" ? Values{operands[0]} : same_node(node, operands);
  };
  const Values inputs = sources_of(trial.graph);
  const Values values = replay(trial.graph, inputs, [&](const Node& node, const Values& operands) {
    if (!node.definition) return without_notes(node, operands);
    return picked(replay(*node.definition, operands, without_notes), node.definition->outputs());
  });
  trial.graph = Graph(inputs, picked(values, trial.graph.outputs()));
  trial.node_names.clear();
  for (ValueId id = inputs.size(); id < trial.graph.inputs().size(); ++id) {
    trial.fills.push_back(Fill::zeros);
    trial.inputs.push_back({Layout::dense(trial.graph.type(id).shape)});
  }
  return tidied(materialise(trial));
}

MaterialisedTrial with_operand_names(MaterialisedTrial trial) {
  for (MaterialisedTrial::Input& in : trial.inputs) {
    if (!in.is_upstream()) in.name.clear();
  }
  for (const MaterialisedTrial::Step& step : trial.steps) {
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const Ref& ref = step.operands[i];
      if (ref.step || !trial.inputs[ref.index].name.empty()) continue;
      trial.inputs[ref.index].name = unused_name(find_op(step.op).operand_name(i), trial.inputs);
    }
  }
  return trial;
}

MaterialisedTrial without_constants(MaterialisedTrial trial) {
  const MaterialisedTrial named = with_operand_names(trial);
  for (std::size_t i = 0; i < trial.inputs.size(); ++i) {
    if (!std::exchange(trial.inputs[i].constant, false)) continue;
    trial.inputs[i].name = unused_name(named.inputs[i].name, trial.inputs);
  }
  return trial;
}

MaterialisedTrial in_f32(MaterialisedTrial trial) {
  for (MaterialisedTrial::Input& in : trial.inputs) {
    if (is_other_float(in.values.dtype()))
      in.values = Tensor(DType::f32, in.values.shape(), in.values.values());
  }
  return trial;
}

}  // namespace opdiff
