#include "oracle/plan.hpp"

#include "graph/op.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

const Rules& rules() {
  static const Rules all = [] {
    Rules merged = elementwise_rules();
    merged.merge(choice_rules());
    merged.merge(movement_rules());
    merged.merge(reduction_rules());
    merged.merge(matmul_rules());
    merged.merge(order_rules());
    merged.merge(bit_rules());
    return merged;
  }();
  return all;
}

/// What is known of a slot from the steps that made it.
struct Origin {
  DType exact_in = DType::f32;  ///< its values are those of this dtype, whatever holds them now
  bool is_number = false;       ///< it has one value
  bool is_statistic = false;    ///< it is made of reductions and numbers alone
  bool is_mean = false;         ///< it is a sum, perhaps scaled
  bool is_fp8 = false;          ///< it is fp8, perhaps scaled
  bool is_quantised = false;    ///< it is of 8 bits or fewer, perhaps shifted and scaled
  bool is_softmax = false;
  bool is_product = false;       ///< it is a matrix product in f32, perhaps scaled or with a bias
  std::int64_t terms = 0;        ///< the same in any dtype: how long that product is
  double truncation = 0;         ///< of that product
  std::size_t maker = SIZE_MAX;  ///< its step
  ValueId narrowed = 0;          ///< the slot of its copy in 16 bits, once there is one
};

/// Where a node stands.
struct Context {
  Setting setting;
  DType half = DType::f32;  ///< the 16-bit dtype to which products may be rounded here, if any
  std::optional<Quantisation> activations;  ///< what the op that it is a part of allows
  bool is_winograd = false;
  bool is_top = false;
};

/// For each node, the 16-bit dtype that its operands come from, if its results also end in one.
std::vector<DType> halves_of(const Graph& graph) {
  std::vector<DType> from;
  std::vector<bool> ends_narrow;
  for (const Type& type : graph.types()) {
    from.push_back(type.dtype);
    ends_narrow.push_back(is_half(type.dtype));
  }
  std::vector<DType> halves(graph.nodes().size(), DType::f32);
  for (std::size_t n = 0; n < halves.size(); ++n) {
    for (const ValueId id : graph.nodes()[n].inputs) {
      if (is_half(from[id])) halves[n] = from[id];
    }
    for (const ValueId id : graph.nodes()[n].outputs) {
      if (!is_half(from[id])) from[id] = halves[n];
    }
  }
  for (std::size_t n = halves.size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return ends_narrow[id]; })) {
      halves[n] = DType::f32;
    } else {
      for (const ValueId id : node.inputs) ends_narrow[id] = true;
    }
  }
  return halves;
}

bool suits_winograd(const Node& node) {
  return node.name().starts_with("conv2d") && node.attributes.entries().contains("stride") &&
         node.attributes.integers("stride") == Shape{1, 1};
}

bool rounds_to_integers(const Node& node) {
  const std::string& name = node.name();
  return name == "round" || name == "floor" || name == "ceil" || name == "quantize";
}

class Planner {
 public:
  Planner(Plan& plan, const Contract& contract) : plan_(plan), whole_(contract) {}

  ValueId add_slot(const Type& type, const Tensor* constant = nullptr) {
    plan_.slots.push_back({&type, constant});
    origins_.push_back({.exact_in = type.dtype,
                        .is_number = element_count(type.shape) == 1,
                        .is_fp8 = is_tiny_float(type.dtype),
                        .is_quantised = is_quantised_type(type.dtype)});
    return plan_.slots.size() - 1;
  }

  /// Gives the slots of all its values, from those of its first inputs.
  std::vector<ValueId> add_graph(const Graph& graph, std::vector<ValueId> ids, Context outer) {
    ids.reserve(graph.types().size());
    for (ValueId id = ids.size(); id < graph.inputs().size(); ++id) {
      const Graph::Input& input = graph.inputs()[id];
      if (!input.constant) throw Error("input '" + input.name + "' has no values");
      ids.push_back(add_slot(graph.type(id), &*input.constant));
    }
    outer.setting.before_rounding = std::ranges::any_of(graph.nodes(), rounds_to_integers);
    const bool has_halves = outer.is_top && whole_.grade >= Grade::operands;
    // A derived gradient spells out the f32 steps of a definition, which stand for 16-bit ones.
    const bool spells_out = outer.is_top && (whole_.narrow_arithmetic || whole_.narrow_sums) &&
                            std::ranges::any_of(graph.inputs(), &Graph::Input::is_upstream);
    const std::vector<DType> halves =
        has_halves || spells_out ? halves_of(graph) : std::vector<DType>{};
    std::vector<bool> is_gradient(graph.types().size());
    for (ValueId id = 0; id < graph.inputs().size(); ++id)
      is_gradient[id] = graph.inputs()[id].is_upstream;

    std::vector<ValueId> inputs;
    for (std::size_t n = 0; n < graph.nodes().size(); ++n) {
      const Node& node = graph.nodes()[n];
      Context context = outer;
      if (has_halves) context.half = halves[n];
      if (spells_out) context.setting.f32_means = halves[n];
      inputs.clear();
      for (const ValueId id : node.inputs) {
        inputs.push_back(ids[id]);
        context.setting.in_gradient = context.setting.in_gradient || is_gradient[id];
      }
      for (const ValueId id : node.outputs) is_gradient[id] = context.setting.in_gradient;
      const Contract* own = scope_of(node, outer.is_top ? n : SIZE_MAX);
      if (own != nullptr) context.setting.contract = own;
      add_node(graph, node, inputs, context, outer.is_top || own != nullptr, ids);
    }
    return ids;
  }

 private:
  const Contract* scope_of(const Node& node, std::size_t index) const {
    for (const ContractScope& scope : whole_.scopes) {
      if (std::ranges::count(scope.ops, node.name()) + std::ranges::count(scope.nodes, index) > 0)
        return &scope.contract;
    }
    return nullptr;
  }

  bool allows(Grade grade, const Step& step) {
    if (std::min(whole_.grade, step.setting.contract->grade) < grade) return false;
    plan_.grades.insert(grade);
    return true;
  }

  const Type& type_of(ValueId slot) const { return *plan_.slots[slot].type; }

  ValueId add_step(Step step, std::span<const ValueId> inputs, const Type& type) {
    step.first_input = plan_.operands.size();
    step.input_count = inputs.size();
    plan_.operands.insert(plan_.operands.end(), inputs.begin(), inputs.end());
    step.output = add_slot(type);
    origins_.back().maker = plan_.steps.size();
    return plan_.steps.emplace_back(step).output;
  }

  /// A step that passes on the last of `inputs`.
  ValueId pass_on(Step step, Step::Kind kind, const std::vector<ValueId>& inputs) {
    step.kind = kind;
    const ValueId result = add_step(step, inputs, type_of(inputs.back()));
    origins_[result] = origins_[inputs.back()];
    origins_[result].narrowed = 0;
    return result;
  }

  ValueId rounded_to(DType dtype, Step step, ValueId x) {
    const DType now = origins_[x].exact_in;
    if (!is_float(now) || format_of(now).precision <= format_of(dtype).precision) return x;
    step.narrow = dtype;
    const ValueId result = pass_on(step, Step::Kind::narrowing, {x});
    origins_[result].exact_in = dtype;
    return result;
  }

  /// `x`, as a kernel of this grade may read it.
  ValueId in_half(Grade grade, const Context& context, const Step& step, ValueId x) {
    const Origin& origin = origins_[x];
    if (context.half == DType::f32 || origin.exact_in != DType::f32 || origin.is_number ||
        !allows(grade, step)) {
      return x;
    }
    if (origin.narrowed == 0) {
      const ValueId narrowed = rounded_to(context.half, step, x);
      origins_[x].narrowed = narrowed;
    }
    return origins_[x].narrowed;
  }

  /// `enters` says that the node is not a part of another one under the same contract.
  void add_node(const Graph& graph, const Node& node, std::vector<ValueId>& inputs,
                const Context& context, bool enters, std::vector<ValueId>& ids) {
    const Contract& contract = *context.setting.contract;
    Step step{.graph = &graph, .node = &node, .setting = context.setting};
    const bool is_tabled = enters && contract.rounds_to && node.op->kind != Op::Kind::movement;
    for (ValueId& x : inputs) x = is_tabled ? rounded_to(*contract.rounds_to, step, x) : x;
    if (node.definition) {
      add_definition(step, inputs, context, ids);
    } else {
      ids.push_back(add_primitive(step, inputs, context));
    }

    for (step.result = 0; step.result < node.outputs.size(); ++step.result) {
      ValueId& result = ids[node.outputs[step.result]];
      if (is_tabled) result = rounded_to(*contract.rounds_to, step, result);
      // What is only moved or selected keeps its sign in the rules.
      if (context.is_top && !step.setting.keeps_sign_of_zero() &&
          std::ranges::count(graph.outputs(), node.outputs[step.result]) > 0) {
        result = pass_on(step, Step::Kind::free_signs, {result});
      }
      add_allowances(whole_, step, inputs, result);
      if (&contract != &whole_) add_allowances(contract, step, inputs, result);
    }
  }

  void add_allowances(const Contract& contract, Step step, const std::vector<ValueId>& operands,
                      ValueId& result) {
    for (const Allowance& allowance : contract.allowances) {
      if (!concerns(allowance, *step.graph, *step.node)) continue;
      step.allowance = &allowance;
      std::vector<ValueId> inputs = operands;
      inputs.push_back(result);
      result = pass_on(step, Step::Kind::allowance, inputs);
    }
  }

  void add_definition(const Step& step, const std::vector<ValueId>& inputs, Context inner,
                      std::vector<ValueId>& ids) {
    const Node& node = *step.node;
    const bool moves = node.op->kind == Op::Kind::movement;
    inner.is_top = false;
    if (!moves) {
      inner.setting.in_definition = true;
      const DType first = type_of(inputs[0]).dtype;
      if (is_half(first)) inner.setting.f32_means = first;
      inner.is_winograd = step.setting.contract->winograd && suits_winograd(node);
    }
    if (node.name() == "scaled_matmul" && !node.attributes.text("activations").empty()) {
      inner.activations = {parse_dtype(node.attributes.text("activations")),
                           node.attributes.integer("activation_group")};
    }
    // A function of single elements has nothing to round in between.
    if (node.op->kind == Op::Kind::elementwise) inner.half = DType::f32;
    const std::vector<ValueId> values = add_graph(*node.definition, inputs, inner);
    for (const ValueId id : node.definition->outputs())
      ids.push_back(moves ? values[id] : pass_on(step, Step::Kind::free_signs, {values[id]}));
    if (node.name() == "softmax") origins_[ids.back()].is_softmax = true;
  }

  ValueId add_primitive(Step step, std::vector<ValueId> inputs, const Context& context) {
    const Node& node = *step.node;
    const std::string& name = node.name();
    const Type& type = step.graph->type(node.outputs[0]);
    step.rule = &rules().at(name);
    if (node.op->kind == Op::Kind::movement || name == "either" || name == "cast")
      return add_move(step, inputs, type, inputs[0]);
    if (name == "select") {
      const bool first = origins_[inputs[2]].is_number ||
                         (!origins_[inputs[1]].is_number && !is_half(origins_[inputs[1]].exact_in));
      return add_move(step, inputs, type, inputs[first ? 1 : 2]);
    }

    for (ValueId& x : inputs) {
      if (origins_[x].is_product) x = in_half(Grade::products, context, step, x);
    }
    if (name == "matmul") return add_product(step, inputs, context);
    const auto is_number = [&](ValueId x) { return origins_[x].is_number; };
    const bool scales = (name == "mul" && std::ranges::any_of(inputs, is_number)) ||
                        (name == "div" && is_number(inputs[1]));
    // A square is the term of a statistic, and those stay in f32.
    if (name == "mul" && !scales && inputs[0] != inputs[1]) {
      for (ValueId& x : inputs) {
        if (!origins_[x].is_statistic) x = in_half(Grade::operands, context, step, x);
      }
    }

    step.centres = name == "sub" && origins_[inputs[1]].is_statistic;
    step.centres_on_mean = step.centres && origins_[inputs[1]].is_mean;
    ValueId result = add_step(step, inputs, type);
    origins_[result].is_mean = name == "sum" || (scales && origins_[inputs[0]].is_mean);
    origins_[result].is_statistic =
        node.op->kind == Op::Kind::reduction || std::ranges::all_of(inputs, [&](ValueId x) {
          return origins_[x].is_statistic || is_number(x);
        });
    if (name == "equal") return as_winner(step, inputs, result);
    const bool adds = name == "add" || name == "sub";
    for (std::size_t i = 0; i < inputs.size() && inputs.size() == 2; ++i) {
      const Origin mine = origins_[inputs[i]];
      const Origin other = origins_[inputs[1 - i]];
      if (name == "mul" || name == "sub") {
        origins_[result].is_fp8 |= mine.is_fp8;
        origins_[result].is_quantised |= mine.is_quantised && i == 0;
      }
      if (mine.terms == 0 || !(scales || (adds && !other.is_statistic))) continue;
      Origin& made = origins_[result];
      made.is_product = type.dtype == DType::f32;
      made.terms = step.terms = mine.terms;
      made.truncation = step.setting.truncation = mine.truncation;
      if (adds && is_float(type.dtype) && allows(Grade::accumulators, step))
        result = pass_on(step, Step::Kind::addend, {inputs[1 - i], result});
    }
    return result;
  }

  /// A step whose result has the values of `source`, or their nearest in its dtype.
  ValueId add_move(const Step& step, const std::vector<ValueId>& inputs, const Type& type,
                   ValueId source) {
    const ValueId result = add_step(step, inputs, type);
    Origin origin = origins_[source];
    const bool widens = is_float(type.dtype) && size_of(origin.exact_in) < size_of(type.dtype);
    if (!widens) origin.exact_in = type.dtype;
    origin.is_product = origin.is_product && type.dtype == DType::f32;
    origin.is_fp8 = origin.is_fp8 || origins_[result].is_fp8;
    origin.is_quantised = origin.is_quantised || origins_[result].is_quantised;
    origin.is_number = origin.is_number && (inputs.size() == 1 || origins_[result].is_number);
    origin.maker = origins_[result].maker;
    origin.narrowed = 0;
    origins_[result] = origin;
    return result;
  }

  ValueId add_product(Step step, std::vector<ValueId> inputs, const Context& context) {
    const Contract& contract = *step.setting.contract;
    const Type& type = step.graph->type(step.node->outputs[0]);
    for (ValueId& x : inputs) x = in_half(Grade::operands, context, step, x);
    const Origin a = origins_[inputs[0]];
    const Origin b = origins_[inputs[1]];
    const auto activations = context.activations ? context.activations : contract.activations;
    if (activations && is_float(type.dtype) && a.is_quantised != b.is_quantised) {
      Step quantising = step;
      quantising.quantisation = *activations;
      quantising.result = a.is_quantised ? 1 : 0;
      ValueId& x = inputs[quantising.result];
      x = pass_on(quantising, Step::Kind::quantising, {x});
    }
    step.setting.skips_zeros = a.is_softmax;
    const DType given = type.dtype == DType::f32 ? step.setting.f32_means : type.dtype;
    if (std::ranges::count(contract.truncating_matmul, given) > 0 ||
        (compute_type(type.dtype) == DType::f32 &&
         (std::max(size_of(a.exact_in), size_of(b.exact_in)) <= 2 || (a.is_fp8 && b.is_fp8)) &&
         allows(Grade::accumulators, step))) {
      step.setting.truncation = format_of(compute_type(type.dtype)).unit_roundoff;
    }
    if (a.is_fp8 && b.is_fp8 && contract.fp8_accumulator_bits < 24)
      step.setting.truncation = std::ldexp(1.0, -contract.fp8_accumulator_bits);

    ValueId result = add_step(step, inputs, type);
    Origin& made = origins_[result];
    made.is_product = type.dtype == DType::f32;
    made.terms = step.terms = terms_of(*step.graph, *step.node);
    made.truncation = step.setting.truncation;
    if (context.is_winograd && is_float(type.dtype))
      result = pass_on(step, Step::Kind::winograd, {inputs[0], inputs[1], result});
    return result;
  }

  /// `x == max(x)` is no comparison of strangers: the largest element is sure to be equal.
  ValueId as_winner(Step step, const std::vector<ValueId>& inputs, ValueId result) {
    if (origins_[inputs[1]].maker == SIZE_MAX) return result;
    const Step& maker = plan_.steps[origins_[inputs[1]].maker];
    if ((maker.node->name() != "max" && maker.node->name() != "min") ||
        plan_.inputs_of(maker)[0] != inputs[0] ||
        maker.node->attributes.integer("keep_dims") == 0) {
      return result;
    }
    step.node = maker.node;
    return pass_on(step, Step::Kind::winner, {inputs[0], result});
  }

  Plan& plan_;
  const Contract& whole_;
  std::vector<Origin> origins_;  ///< by slot
};

}  // namespace

std::int64_t terms_of(const Graph& graph, const Node& node) {
  const std::string& name = node.name();
  const Shape& shape = graph.type(node.inputs[0]).shape;
  if (name == "matmul") return shape.back();
  if (name == "scatter_add") return element_count(graph.type(node.inputs[1]).shape) + 1;
  return name == "sum" || name == "cumsum" ? row_length(shape, node) : 0;
}

Plan::Plan(const Graph& graph, std::size_t given, const Setting& setting) {
  constexpr std::size_t usual = 32;
  slots.reserve(usual);
  steps.reserve(usual);
  operands.reserve(2 * usual);
  Planner planner(*this, *setting.contract);
  for (ValueId id = 0; id < given; ++id) values.push_back(planner.add_slot(graph.type(id)));
  values = planner.add_graph(graph, std::move(values), {.setting = setting, .is_top = true});
  for (const ValueId id : graph.outputs()) outputs.push_back(values[id]);
}

}  // namespace opdiff
