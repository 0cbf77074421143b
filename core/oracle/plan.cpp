#include "oracle/plan.hpp"

#include "graph/op.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

constexpr std::int64_t elements_per_tile = 4096;

const Rules& rules() {
  static const Rules all = [] {
    Rules merged = elementwise_rules();
    merged.merge(choice_rules());
    merged.merge(movement_rules());
    merged.merge(reduction_rules());
    merged.merge(matmul_rules());
    return merged;
  }();
  return all;
}

/// Whether each of these `rows` of the result depends on the same row of the operands alone.
bool is_separable(const Plan& plan, const Step& step, std::int64_t rows) {
  const auto has_rows = [&](ValueId id) {
    const Shape& shape = plan.slots[id].type->shape;
    return !shape.empty() && shape[0] == rows;
  };
  if (!has_rows(step.output) || step.kind == Step::Kind::allowance) return false;
  const Node& node = *step.node;
  if (step.kind == Step::Kind::free_signs || node.op->kind == Op::Kind::elementwise ||
      node.name() == "broadcast") {
    return true;
  }
  return has_rows(plan.inputs_of(step)[0]) &&
         (node.name() == "reshape" ||
          (node.op->kind == Op::Kind::reduction && !contains(node.attributes.integers("axes"), 0)));
}

}  // namespace

Plan::Plan(const Graph& graph, std::size_t given, const Setting& setting) {
  constexpr std::size_t usual = 32;
  slots.reserve(usual);
  steps.reserve(usual);
  operands.reserve(2 * usual);
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < given; ++id) {
    ids.push_back(id);
    slots.push_back({&graph.type(id)});
  }
  outputs = add_graph(graph, std::move(ids), setting);
}

ValueId Plan::add_step(Step step, std::span<const ValueId> inputs, const Type& type) {
  step.first_input = operands.size();
  step.input_count = inputs.size();
  step.output = slots.size();
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  slots.push_back({&type});
  return steps.emplace_back(step).output;
}

std::vector<ValueId> Plan::add_graph(const Graph& graph, std::vector<ValueId> ids,
                                     const Setting& setting) {
  ids.reserve(graph.types().size());
  for (ValueId id = ids.size(); id < graph.inputs().size(); ++id) {
    const Graph::Input& input = graph.inputs()[id];
    if (!input.constant) throw Error("input '" + input.name + "' has no values");
    ids.push_back(slots.size());
    slots.push_back({&graph.type(id), &*input.constant});
  }
  std::vector<ValueId> inputs;
  for (const Node& node : graph.nodes()) {
    inputs.clear();
    for (const ValueId id : node.inputs) inputs.push_back(ids[id]);
    Step step{.graph = &graph, .node = &node, .setting = setting};
    if (!node.definition) {
      step.rule = &rules().at(node.name());
      ids.push_back(add_step(step, inputs, graph.type(node.outputs[0])));
    } else if (node.op->kind == Op::Kind::movement) {
      for (const ValueId id : add_graph(*node.definition, inputs, setting)) ids.push_back(id);
    } else {
      Setting inner = setting;
      inner.in_definition = true;
      const DType first = slots[inputs[0]].type->dtype;
      if (size_of(first) == 2) inner.f32_means = first;
      step.kind = Step::Kind::free_signs;
      for (const ValueId id : add_graph(*node.definition, inputs, inner))
        ids.push_back(add_step(step, {&id, 1}, *slots[id].type));
    }
    step.kind = Step::Kind::allowance;
    for (const Allowance& allowance : setting.contract->allowances) {
      if (!concerns(allowance, graph, node)) continue;
      step.allowance = &allowance;
      for (step.result = 0; step.result < node.outputs.size(); ++step.result) {
        ValueId& result = ids[node.outputs[step.result]];
        inputs.push_back(result);
        result = add_step(step, inputs, *slots[result].type);
        inputs.pop_back();
      }
    }
  }
  std::vector<ValueId> results;
  for (const ValueId id : graph.outputs()) results.push_back(ids[id]);
  return results;
}

bool reads_by_rows(const Plan& plan, const Step& step, ValueId operand) {
  const Shape& result = plan.slots[step.output].type->shape;
  const Shape& shape = plan.slots[operand].type->shape;
  const bool broadcasts =
      step.kind == Step::Kind::primitive &&
      (step.node->op->kind == Op::Kind::elementwise || step.node->name() == "broadcast");
  return !broadcasts || (shape.size() == result.size() && shape[0] == result[0]);
}

Schedule::Schedule(const Plan& plan) : is_kept(plan.slots.size()) {
  const auto size_of_slot = [&](ValueId id) { return element_count(plan.slots[id].type->shape); };
  std::int64_t largest = 0;
  for (ValueId id = 0; id < plan.slots.size(); ++id) {
    if (size_of_slot(id) <= std::max(largest, 4 * elements_per_tile)) continue;
    largest = size_of_slot(id);
    rows = plan.slots[id].type->shape[0];
    rows_per_tile = std::max<std::int64_t>(elements_per_tile / (largest / rows), 1);
  }
  phases.resize(1);
  if (rows_per_tile >= rows) {
    phases[0].whole.reserve(plan.steps.size());
    for (const Step& step : plan.steps) phases[0].whole.push_back(&step);
    return;
  }
  std::vector<bool> is_tiled(plan.slots.size());
  std::vector<std::size_t> phase_of(plan.slots.size());
  for (const Step& step : plan.steps) {
    const std::span<const ValueId> inputs = plan.inputs_of(step);
    const auto is_large = [&](ValueId id) {
      return is_tiled[id] || 8 * size_of_slot(id) > largest;
    };
    const bool is_free = step.kind == Step::Kind::free_signs || step.node->name() == "reshape";
    const bool worth_it = is_free ? is_tiled[inputs[0]]
                                  : is_large(step.output) || std::ranges::any_of(inputs, is_large);
    const bool tiled = worth_it && is_separable(plan, step, rows);
    const auto needs_all = [&](ValueId id) { return !tiled || !reads_by_rows(plan, step, id); };
    std::size_t phase = 0;
    for (const ValueId id : inputs)
      phase = std::max(phase, phase_of[id] + (is_tiled[id] && needs_all(id) ? 1 : 0));
    for (const ValueId id : inputs) is_kept[id] = is_kept[id] || phase_of[id] < phase;
    is_tiled[step.output] = tiled;
    phase_of[step.output] = phase;
    phases.resize(std::max(phases.size(), phase + 1));
    (tiled ? phases[phase].tiled : phases[phase].whole).push_back(&step);
  }
}

}  // namespace opdiff
