#include "oracle/demand.hpp"

namespace opdiff {
namespace {

/// Marks the rows of a product's left operand, or the columns of its right one.
void mark_lines(const Marks& results, const Shape& shape, const Shape& operand, bool is_left,
                Marks& marks) {
  const Shape batch = batch_of(shape);
  const std::size_t rows = shape[batch.size()];
  const std::size_t columns = shape.back();
  const std::size_t lines = is_left ? rows : columns;
  const std::size_t length = operand[operand.size() - (is_left ? 1 : 2)];
  std::size_t next = 0;
  for_each_position(Layout::dense(batch_of(operand)).broadcast_to(batch), [&](std::int64_t matrix) {
    Marks wanted(lines);
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t j = 0; j < columns; ++j) wanted[is_left ? i : j] |= results[next++];
    }
    for (std::size_t i = 0; i < lines * length; ++i)
      marks[(matrix * lines * length) + i] |= wanted[is_left ? i / length : i % lines];
  });
}

void mark_operand(const Plan::Step& step, const Marks& results, const Shape& shape,
                  std::size_t index, const Shape& operand, Marks& marks) {
  const Node& node = *step.node;
  const auto mark_through = [&](const Layout& view, std::size_t terms) {
    std::size_t next = 0;
    for_each_position(view, [&](std::int64_t i) { marks[i] |= results[next++ / terms]; });
  };
  if (!step.is_primitive() || step.is("reshape")) {
    mark_through(Layout::dense(operand), 1);
  } else if (node.op->kind == Op::Kind::elementwise || step.is("broadcast")) {
    mark_through(Layout::dense(operand).broadcast_to(shape), 1);
  } else if (step.is("transpose")) {
    mark_through(Layout::dense(operand).transposed(node.attributes.integers("order")), 1);
  } else if (node.op->kind == Op::Kind::reduction) {
    mark_through(rows_of_reduction(operand, node), row_length(operand, node));
  } else if (step.is("matmul")) {
    mark_lines(results, shape, operand, index == 0, marks);
  } else {
    std::ranges::fill(marks, 1);
  }
}

}  // namespace

std::vector<Marks> demand_of(const Plan& plan, const std::vector<Marks>& outputs) {
  std::vector<bool> follows_a_sum(plan.slots.size());
  for (const Plan::Step& step : plan.steps) {
    follows_a_sum[step.output] =
        (step.is_primitive() && terms_of(*step.graph, *step.node) > 0) ||
        std::ranges::any_of(plan.inputs_of(step), [&](ValueId id) { return follows_a_sum[id]; });
  }
  std::vector<Marks> marks(plan.slots.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Marks& own = marks[plan.outputs[i]];
    own.resize(outputs[i].size());
    std::ranges::transform(own, outputs[i], own.begin(), std::bit_or<std::uint8_t>());
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    Marks& results = marks[step->output];
    if (std::ranges::find(results, 1) == results.end()) {
      results.clear();
      continue;
    }
    const std::span<const ValueId> inputs = plan.inputs_of(*step);
    for (std::size_t i = step->is_primitive() ? 0 : inputs.size() - 1; i < inputs.size(); ++i) {
      if (!follows_a_sum[inputs[i]]) continue;
      const Shape& operand = plan.slots[inputs[i]].type->shape;
      marks[inputs[i]].resize(element_count(operand));
      mark_operand(*step, results, plan.slots[step->output].type->shape, i, operand,
                   marks[inputs[i]]);
    }
  }
  return marks;
}

}  // namespace opdiff
