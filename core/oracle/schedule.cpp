#include "oracle/plan.hpp"

#include "graph/op.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

constexpr std::int64_t elements_per_tile = 4096;

/// Whether each of these `rows` of the result depends on the same row of the operands alone.
bool is_separable(const Plan& plan, const Step& step, std::int64_t rows) {
  const auto has_rows = [&](ValueId id) {
    const Shape& shape = plan.slots[id].type->shape;
    return row_axis(shape) < shape.size() && shape[row_axis(shape)] == rows;
  };
  if (!has_rows(step.output) || step.kind == Step::Kind::allowance ||
      step.kind == Step::Kind::winner || step.kind == Step::Kind::winograd) {
    return false;
  }
  const Node& node = *step.node;
  if (!step.is_primitive() || node.op->kind == Op::Kind::elementwise || step.is("broadcast"))
    return true;
  const ValueId x = plan.inputs_of(step)[0];
  const auto axis = static_cast<std::int64_t>(row_axis(plan.slots[x].type->shape));
  return has_rows(x) &&
         (node.name() == "reshape" || (node.op->kind == Op::Kind::reduction &&
                                       !contains(node.attributes.integers("axes"), axis)));
}

}  // namespace

bool reads_by_rows(const Plan& plan, const Step& step, ValueId operand) {
  const Shape& result = plan.slots[step.output].type->shape;
  const Shape& shape = plan.slots[operand].type->shape;
  const bool broadcasts = step.kind == Step::Kind::addend || step.is("broadcast") ||
                          (step.is_primitive() && step.node->op->kind == Op::Kind::elementwise);
  return !broadcasts || shape.size() - row_axis(shape) == result.size() - row_axis(result);
}

Schedule::Schedule(const Plan& plan) : is_kept(plan.slots.size()) {
  const auto size_of_slot = [&](ValueId id) { return element_count(plan.slots[id].type->shape); };
  std::int64_t largest = 0;
  for (ValueId id = 0; id < plan.slots.size(); ++id) {
    if (size_of_slot(id) <= std::max(largest, 4 * elements_per_tile)) continue;
    largest = size_of_slot(id);
    rows = plan.slots[id].type->shape[row_axis(plan.slots[id].type->shape)];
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
    const bool is_free = step.kind == Step::Kind::free_signs || step.is("reshape");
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
