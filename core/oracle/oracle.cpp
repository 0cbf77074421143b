#include "oracle/oracle.hpp"

#include "graph/op.hpp"
#include "oracle/rules.hpp"

namespace opdiff {
namespace {

using Operands = std::vector<const Ranges*>;

const Rules& rules() {
  static const Rules all = [] {
    Rules merged = elementwise_rules();
    merged.merge(movement_rules());
    merged.merge(reduction_rules());
    merged.merge(matmul_rules());
    return merged;
  }();
  return all;
}

std::vector<Ranges> evaluate_graph(const Graph& graph, Operands values, const Setting& setting);

std::vector<Ranges> evaluate_node(const Graph& graph, const Node& node, const Operands& operands,
                                  const Setting& setting) {
  if (!node.definition) {
    const Type& type = graph.type(node.outputs[0]);
    std::vector<Ranges> results(1);
    results[0] = {type.dtype, type.shape, std::vector<Range>(element_count(type.shape))};
    rules().at(node.name())({setting, node, operands, results[0]});
    return results;
  }
  if (node.op->kind == Op::Kind::movement)
    return evaluate_graph(*node.definition, operands, setting);
  Setting inner = setting;
  inner.in_definition = true;
  if (const DType first = operands[0]->dtype; size_of(first) == 2) inner.f32_means = first;
  std::vector<Ranges> results = evaluate_graph(*node.definition, operands, inner);
  for (Ranges& result : results) {
    for (Range& y : result.elements) y.free_sign = true;
  }
  return results;
}

bool within(const std::optional<Allowance::Interval>& interval, const Range& x) {
  return !interval || (x.low <= interval->high && x.high >= interval->low);
}

/// Finds the results that depend on inputs within the allowance: it sets those inputs to NaN, and
/// sees which results may then be NaN.
std::vector<Ranges> dependants(const Allowance& allowance, const Graph& graph, const Node& node,
                               Operands operands) {
  Ranges marked = *operands[allowance.operand];
  for (Range& x : marked.elements) {
    if (within(allowance.input, x)) x = Range::anything(x.value);
  }
  operands[allowance.operand] = &marked;
  const Contract plain;
  Encounters unasked;
  return evaluate_node(graph, node, operands, {&plain, &unasked});
}

void allow(const Allowance& allowance, const Graph& graph, const Node& node,
           const Operands& operands, std::vector<Ranges>& results) {
  const bool elementwise = node.op->kind == Op::Kind::elementwise;
  std::vector<Ranges> marks;
  if (allowance.input && !elementwise) marks = dependants(allowance, graph, node, operands);
  for (std::size_t r = 0; r < results.size(); ++r) {
    const Format& format = format_of(compute_type(results[r].dtype));
    const Broadcast inputs(elementwise ? *operands[allowance.operand] : results[r],
                           results[r].shape);
    for (std::size_t i = 0; i < results[r].elements.size(); ++i) {
      Range& y = results[r].elements[i];
      const bool reached =
          marks.empty() ? within(allowance.input, inputs[i]) : marks[r].elements[i].may_be_nan;
      if (!reached || !within(allowance.result, Range::exactly(y.value))) continue;
      const double input =
          elementwise && std::isfinite(inputs[i].value) ? std::abs(inputs[i].value) : 0;
      const double ulps = allowance.ulps + (allowance.ulps_per_input * input);
      const double extra =
          allowance.absolute + (std::isnan(y.value) ? 0 : ulps * format.ulp(y.value));
      // A narrower dtype may round the wider result to its next number.
      const Format& stored = format_of(results[r].dtype);
      const bool narrow = stored.precision < format.precision && extra > 0 && y.is_finite();
      y.widen(extra + (narrow ? stored.ulp(std::abs(y.value) + extra) / 2 : 0));
      if (y.has_numbers() && stored.round(y.high) == infinity) y.high = infinity;
      if (y.has_numbers() && stored.round(y.low) == -infinity) y.low = -infinity;
      if (allowance.anything) y = Range::anything(y.value);
    }
  }
}

void snap_to_grid(Ranges& x, const Contract& contract) {
  if (contract.absolute_step == 0 || !is_float(x.dtype)) return;
  for (Range& y : x.elements)
    y.widen(contract.absolute_step / (contract.rounds_to_nearest ? 2 : 1));
}

std::vector<Ranges> evaluate_graph(const Graph& graph, Operands values, const Setting& setting) {
  std::vector<Ranges> owned(graph.types().size());
  for (ValueId id = values.size(); id < owned.size(); ++id) {
    if (id < graph.inputs().size()) {
      const Graph::Input& input = graph.inputs()[id];
      if (!input.constant) throw Error("input '" + input.name + "' has no values");
      owned[id] = exactly(*input.constant);
      snap_to_grid(owned[id], *setting.contract);
    }
    values.push_back(&owned[id]);
  }
  std::vector<int> uses(owned.size());
  for (const ValueId id : graph.outputs()) ++uses[id];
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.inputs) ++uses[id];
  }
  for (const Node& node : graph.nodes()) {
    Operands operands;
    for (const ValueId id : node.inputs) operands.push_back(values[id]);
    std::vector<Ranges> results = evaluate_node(graph, node, operands, setting);
    for (const Allowance& allowance : setting.contract->allowances) {
      if (concerns(allowance, graph, node)) allow(allowance, graph, node, operands, results);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!node.definition) snap_to_grid(results[i], *setting.contract);
      owned[node.outputs[i]] = std::move(results[i]);
    }
    for (const ValueId id : node.inputs) {
      if (--uses[id] == 0) owned[id] = {};
    }
  }
  std::vector<Ranges> outputs;
  for (const ValueId id : graph.outputs()) outputs.push_back(std::move(owned[id]));
  return outputs;
}

}  // namespace

bool concerns(const Allowance& allowance, const Graph& graph, const Node& node) {
  if (allowance.op != node.name() || allowance.operand >= node.inputs.size()) return false;
  const DType dtype = graph.type(node.inputs[allowance.operand]).dtype;
  return allowance.dtypes.empty() || std::ranges::count(allowance.dtypes, dtype) > 0;
}

Ranges exactly(const Tensor& tensor) {
  Ranges ranges{tensor.dtype(), tensor.shape(), {}};
  const std::vector<double> values = tensor.values();
  ranges.elements.reserve(values.size());
  for (const double value : values) ranges.elements.push_back(Range::exactly(value));
  return ranges;
}

std::vector<Ranges> evaluate(const Graph& graph, std::vector<Ranges> inputs,
                             const Contract& contract, Sums sums, Encounters* met) {
  Operands values;
  for (Ranges& input : inputs) {
    if (values.size() == graph.inputs().size()) break;
    snap_to_grid(input, contract);
    values.push_back(&input);
  }
  Encounters unasked;
  return evaluate_graph(graph, values, {&contract, met != nullptr ? met : &unasked, sums});
}

std::vector<Ranges> evaluate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const Contract& contract, Sums sums, Encounters* met) {
  std::vector<Ranges> ranges;
  for (std::size_t i = 0; i < std::min(inputs.size(), graph.inputs().size()); ++i) {
    ranges.push_back(exactly(inputs[i]));
  }
  return evaluate(graph, std::move(ranges), contract, sums, met);
}

}  // namespace opdiff
