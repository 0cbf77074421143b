#include "oracle/oracle.hpp"

#include <utility>

#include "graph/op.hpp"
#include "oracle/demand.hpp"
#include "oracle/schedule.hpp"
#include "oracle/steps.hpp"
#include "platform/own_work.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

class Evaluator {
 public:
  /// `inputs` are tensors, which must outlive it, or ranges, which it takes.
  template <class Inputs>
  Evaluator(const Graph& graph, Inputs& inputs, Setting setting)
      : contract_(*setting.contract),
        plan_(graph, std::min(inputs.size(), graph.inputs().size()), setting),
        values_(plan_.slots.size()) {
    for (const ValueId id : plan_.operands) ++values_[id].uses;
    for (const ValueId id : plan_.outputs) ++values_[id].uses;
    for (ValueId id = 0; id < values_.size(); ++id) values_[id].tensor = plan_.slots[id].constant;
    for (ValueId id = 0; id < std::min(inputs.size(), graph.inputs().size()); ++id)
      give(id, std::move(inputs[id]));
  }

  void simulate_only(const std::vector<Marks>& marked, Sums rest) {
    marks_ = demand_of(plan_, marked);
    for (Step& step : plan_.steps) {
      step.setting.rest = rest;
      if (marks_[step.output].empty()) step.setting.sums = rest;
    }
  }

  /// With a sink, the outputs go there, and none is returned.
  std::vector<Ranges> run(const Sink* sink = nullptr) {
    Schedule schedule(plan_, Schedule::Aim::cache);
    sink_ = sink;
    for (const ValueId id : plan_.outputs)
      schedule.is_kept[id] = schedule.is_kept[id] || sink == nullptr;
    for (const Schedule::Phase& phase : schedule.phases) {
      for (const Step* step : phase.whole) {
        operands_.clear();
        for (const ValueId id : plan_.inputs_of(*step)) operands_.push_back(&whole(id));
        Ranges& result = values_[step->output].whole;
        result.shape = plan_.slots[step->output].type->shape;
        take(*step, result, 0);
        release(*step);
      }
      if (!phase.tiled.empty()) run_tiles(phase.tiled, schedule);
    }
    std::vector<Ranges> outputs;
    for (std::size_t i = 0; i < plan_.outputs.size(); ++i) {
      const ValueId id = plan_.outputs[i];
      if (sink == nullptr) outputs.push_back(whole(id));
      if (sink != nullptr && !values_[id].is_tiled) (*sink)(i, 0, whole(id).elements);
    }
    return outputs;
  }

 private:
  struct Value {
    const Tensor* tensor = nullptr;  ///< until it is decoded whole
    Ranges whole;
    Ranges tile;
    int uses = 0;
    bool is_tiled = false;
    bool is_in_tile = false;  ///< a step of the phase at hand makes it
    const Step* last_in_tile = nullptr;
  };

  void give(ValueId input, const Tensor& tensor) { values_[input].tensor = &tensor; }
  void give(ValueId input, Ranges ranges) {
    snap_to_grid(ranges, contract_);
    values_[input].whole = std::move(ranges);
  }

  const Ranges& whole(ValueId id) {
    Value& value = values_[id];
    if (const Tensor* tensor = std::exchange(value.tensor, nullptr)) give(id, exactly(*tensor));
    return value.whole;
  }

  /// The input `index` of a tiled step, which an earlier step of this tile may have made.
  const Ranges& operand(const Step& step, std::size_t index, const Schedule& schedule,
                        std::int64_t tile) {
    const ValueId id = plan_.inputs_of(step)[index];
    Value& value = values_[id];
    if (value.is_in_tile) return value.tile;
    const Type& type = *plan_.slots[id].type;
    const Slab slab = schedule.operand_of(step, index, tile);
    if (slab.shape == type.shape) return whole(id);
    Ranges& part = parts_.emplace_back();
    if (value.tensor == nullptr || !value.tensor->layout().is_dense())
      return part = slab.of(whole(id));
    const std::size_t start = value.tensor->layout().offset + slab.first;
    part = {type.dtype, slab.shape,
            points_of(type.dtype, value.tensor->storage().data() + (start * size_of(type.dtype)),
                      element_count(slab.shape))};
    snap_to_grid(part, contract_);
    return part;
  }

  /// `result` starts at the element `first`.
  void take(const Step& step, Ranges& result, std::size_t first) {
    check_not_given_up();
    result.dtype = plan_.slots[step.output].type->dtype;
    const bool is_marked = !marks_.empty() && !marks_[step.output].empty();
    take_step(step, operands_, result, is_marked ? &marks_[step.output][first] : nullptr);
  }

  void release(const Step& step) {
    for (const ValueId id : plan_.inputs_of(step)) {
      if (--values_[id].uses == 0) values_[id].whole.elements = {};
    }
  }

  void keep(ValueId id, std::size_t first) {
    Value& value = values_[id];
    const Type& type = *plan_.slots[id].type;
    const std::int64_t count = element_count(type.shape);
    if (first == 0)
      value.whole = {type.dtype, type.shape, Elements(count, Elements::Form::intervals)};
    value.whole.elements.assign(first, value.tile.elements);
  }

  void run_tiles(const std::vector<const Step*>& steps, const Schedule& schedule) {
    for (const Step* step : steps) {
      values_[step->output].last_in_tile = step;
      values_[step->output].is_tiled = values_[step->output].is_in_tile = true;
      for (const ValueId id : plan_.inputs_of(*step)) values_[id].last_in_tile = step;
    }
    for (std::int64_t tile = 0; tile < schedule.tiles(); ++tile) {
      for (const Step* step : steps) {
        operands_.clear();
        parts_.clear();
        parts_.reserve(step->input_count);
        for (std::size_t i = 0; i < step->input_count; ++i)
          operands_.push_back(&operand(*step, i, schedule, tile));
        Slab slab = schedule.result_of(*step, tile);
        Ranges& result = values_[step->output].tile;
        result.shape = std::move(slab.shape);
        take(*step, result, slab.first);
        if (schedule.is_kept[step->output]) keep(step->output, slab.first);
        for (std::size_t i = 0; sink_ != nullptr && i < plan_.outputs.size(); ++i) {
          if (plan_.outputs[i] == step->output) (*sink_)(i, slab.first, result.elements);
        }
        if (values_[step->output].last_in_tile == step) result.elements = {};
        for (const ValueId id : plan_.inputs_of(*step)) {
          if (values_[id].last_in_tile == step) values_[id].tile.elements = {};
        }
      }
    }
    for (const Step* step : steps) {
      values_[step->output].is_in_tile = false;
      release(*step);
    }
  }

  const Contract& contract_;
  Plan plan_;
  std::vector<Value> values_;
  std::vector<Marks> marks_;  ///< by slot, or empty
  std::vector<const Ranges*> operands_;
  std::vector<Ranges> parts_;  ///< those of `operands_` that are cut from whole values
  const Sink* sink_ = nullptr;
};

template <class Inputs>
std::vector<Ranges> evaluated(const Graph& graph, Inputs& inputs, const Contract& contract,
                              Sums sums, Encounters* met, Jumps jumps = Jumps::open,
                              const Sink* sink = nullptr) {
  Encounters unasked;
  return Evaluator(graph, inputs,
                   {&contract, met != nullptr ? met : &unasked, sums, false, DType::f32, jumps})
      .run(sink);
}

}  // namespace

bool concerns(const Allowance& allowance, const Graph& graph, const Node& node) {
  if (allowance.op != node.name() || allowance.operand >= node.inputs.size()) return false;
  const DType dtype = graph.type(node.inputs[allowance.operand]).dtype;
  return allowance.dtypes.empty() || std::ranges::count(allowance.dtypes, dtype) > 0;
}

Ranges exactly(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  const DType dtype = tensor.dtype();
  if (!layout.is_dense()) return exactly(gathered(dtype, tensor.storage().data(), layout));
  const std::int64_t count = element_count(layout.shape);
  const std::int64_t start = count == 0 ? 0 : layout.offset * size_of(dtype);
  return {dtype, layout.shape, points_of(dtype, tensor.storage().data() + start, count)};
}

std::vector<Ranges> evaluate(const Graph& graph, std::vector<Ranges> inputs,
                             const Contract& contract, Sums sums, Encounters* met) {
  return evaluated(graph, inputs, contract, sums, met);
}

std::vector<Ranges> evaluate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const Contract& contract, Sums sums, Encounters* met, Jumps jumps) {
  return evaluated(graph, inputs, contract, sums, met, jumps);
}

std::vector<Ranges> evaluate_marked(const Graph& graph, const std::vector<Tensor>& inputs,
                                    const Contract& contract, const std::vector<Marks>& marked,
                                    Sums sums, Sums rest) {
  Encounters unasked;
  Evaluator evaluator(graph, inputs, {&contract, &unasked, sums});
  evaluator.simulate_only(marked, rest);
  return evaluator.run();
}

void evaluate_in_parts(const Graph& graph, const std::vector<Tensor>& inputs,
                       const Contract& contract, const Sink& sink) {
  evaluated(graph, inputs, contract, Sums::quick, nullptr, Jumps::open, &sink);
}

Overview overview_of(const Graph& graph, const Contract& contract) {
  const Plan plan(graph, graph.inputs().size(), {&contract});
  Overview overview{{plan.grades.begin(), plan.grades.end()}};
  int roundings = 0;
  for (const Step& step : plan.steps) {
    overview.has_jumps = overview.has_jumps || is_jump(step);
    if (step.kind == Step::Kind::free_signs || step.kind == Step::Kind::winner) continue;
    if (!step.only_moves() && !step.is("cast")) ++roundings;
    if (!step.is_primitive()) continue;
    const auto terms = static_cast<double>(terms_of(*step.graph, *step.node));
    const Contract& own = *step.setting.contract;
    overview.longest_sum = std::max(overview.longest_sum, terms);
    if (terms > 0 && (step.setting.truncation > 0 || own.narrow_sums || own.matmul_bits < 24 ||
                      !own.rounds_to_nearest)) {
      overview.has_slack = true;
    }
    const auto count = [&](ValueId id) { return element_count(plan.slots[id].type->shape); };
    if (step.is("matmul")) {
      overview.all_terms += terms * static_cast<double>(count(step.output));
      overview.has_early_noise = overview.has_early_noise || roundings > 1;
    } else if (terms > 0) {
      overview.all_terms += static_cast<double>(count(plan.inputs_of(step).back()));
    }
  }
  const std::vector<Node>& nodes = graph.nodes();
  const bool is_function = nodes.size() == 1 && nodes[0].op->kind == Op::Kind::elementwise;
  overview.has_slack = !is_function && (overview.has_slack || roundings > 1 || nodes.size() > 1);
  return overview;
}

}  // namespace opdiff
