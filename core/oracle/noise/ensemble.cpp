#include "oracle/noise/ensemble.hpp"

#include "oracle/noise/draws.hpp"
#include "oracle/noise/members.hpp"
#include "platform/own_work.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

class Ensemble {
 public:
  Ensemble(const Graph& graph, const std::vector<Tensor>& inputs,
           const std::vector<ValueId>& wanted, const Setting& setting, bool only_late)
      : contract_(*setting.contract),
        plan_(graph, std::min(inputs.size(), graph.inputs().size()), setting),
        sources_(plan_.slots.size()),
        uses_(plan_.slots.size()),
        is_read_(plan_.slots.size()) {
    for (const ValueId id : wanted) wanted_.push_back(plan_.values[id]);
    for (const ValueId slot : plan_.operands) ++uses_[slot];
    for (const ValueId slot : wanted_) ++uses_[slot];
    find_readers();
    const std::size_t count = std::min(inputs.size(), graph.inputs().size());
    for (ValueId slot = 0; slot < sources_.size(); ++slot) {
      const Tensor* given = slot < count ? &inputs[slot] : plan_.slots[slot].constant;
      if (given == nullptr) continue;
      sources_[slot] = source_of_input(*given, contract_);
      sources_[slot].is_still = sources_[slot].is_exact;
      given_.push_back(slot);
    }
    const std::vector<Stage> stages = stages_of_slots(only_late);
    std::vector<int> uses = uses_;
    for (const Plan::Step& step : plan_.steps) {
      check_not_given_up();
      const Type& type = *plan_.slots[step.output].type;
      const Stage stage = stages[step.output];
      NoiseSource& source = sources_[step.output];
      source = source_of_step(step, right_inputs(step), has_exact_inputs(step), type,
                              stage == Stage::late);
      if (stage == Stage::early) source.rounded_to.reset();
      source.is_still =
          source.is_exact || (stage != Stage::late && !source.rounded_to && has_still_inputs(step));
      // No member reads what only still steps do.
      for (const ValueId slot : plan_.inputs_of(step)) {
        if (source.is_still && sources_[slot].is_still && --uses[slot] == 0)
          sources_[slot].right.elements = {};
      }
    }
  }

  std::vector<Spread> spreads(std::size_t size, double blocks) const {
    std::vector<std::vector<Elements>> members(wanted_.size());
    for (std::size_t member = 0; member < size; ++member) {
      const std::vector<Ranges> own = run(member);
      for (std::size_t i = 0; i < wanted_.size(); ++i)
        members[i].push_back(own[wanted_[i]].elements);
    }
    std::vector<Spread> all;
    for (std::size_t i = 0; i < wanted_.size(); ++i)
      all.emplace_back(sources_[wanted_[i]].right, members[i], contract_.rounds_to_nearest, blocks);
    return all;
  }

 private:
  /// What lies between a value and the outputs.
  enum class Stage : std::uint8_t {
    late,     ///< no matrix product
    operand,  ///< moves and roundings, and then one product
    early
  };

  std::vector<Stage> stages_of_slots(bool only_late) const {
    std::vector<Stage> stages(plan_.slots.size(), Stage::late);
    for (auto step = plan_.steps.rbegin(); only_late && step != plan_.steps.rend(); ++step) {
      Stage stage = stages[step->output];
      const bool keeps_values =
          !step->is_primitive() || step->is("cast") || step->node->op->kind == Op::Kind::movement;
      if (stage == Stage::operand && !keeps_values) stage = Stage::early;
      if (stage == Stage::late && step->is("matmul")) stage = Stage::operand;
      for (const ValueId slot : plan_.inputs_of(*step))
        stages[slot] = std::max(stages[slot], stage);
    }
    return stages;
  }

  bool has_still_inputs(const Plan::Step& step) const {
    return std::ranges::all_of(plan_.inputs_of(step),
                               [&](ValueId slot) { return sources_[slot].is_still; });
  }

  /// A result that nothing computes with is left unrounded: its last rounding is known exactly,
  /// and need not be estimated.
  void find_readers() {
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
      const bool only_last = !step->is_primitive() && step->kind != Plan::Step::Kind::winner;
      const bool passes_on = only_last || step->only_moves();
      const std::span<const ValueId> inputs = plan_.inputs_of(*step);
      for (const ValueId slot : only_last ? inputs.last(1) : inputs)
        is_read_[slot] = is_read_[slot] || !passes_on || is_read_[step->output];
    }
  }

  std::vector<const Ranges*> right_inputs(const Plan::Step& step) const {
    std::vector<const Ranges*> right;
    for (const ValueId slot : plan_.inputs_of(step)) right.push_back(&sources_[slot].right);
    return right;
  }

  bool has_exact_inputs(const Plan::Step& step) const {
    return std::ranges::all_of(plan_.inputs_of(step),
                               [&](ValueId slot) { return sources_[slot].is_exact; });
  }

  /// `x` with the noise of the slot's own step.
  Elements disturbed(Elements x, ValueId slot, std::size_t member, const Plan::Step* step) const {
    const NoiseSource& source = sources_[slot];
    const auto draw = [&](std::uint64_t use, const auto& apply) {
      Elements y = Elements::numbers(x.size());
      apply(Draw{numbers_of(source.right), numbers_of(x), numbers_of(y), x.size(),
                 key_of(slot, member, use), member});
      y.seal();
      x = std::move(y);
    };
    if (!source.size.empty()) {
      draw(0, [&](const Draw& numbers) {
        add_errors(numbers, {numbers_of(source.size),
                             source.bias.empty() ? nullptr : numbers_of(source.bias), source.own,
                             source.shared, format_of(source.right.dtype).largest});
      });
    }
    const bool is_liberty = step != nullptr && step->kind == Plan::Step::Kind::narrowing;
    if (source.rounded_to && (is_liberty || is_read_[slot])) {
      draw(1, [&](const Draw& numbers) {
        round_at_random(numbers, {format_of(*source.rounded_to), is_liberty,
                                  step->setting.contract->rounds_to_nearest});
      });
    }
    return x;
  }

  static std::uint64_t key_of(ValueId slot, std::size_t member, std::uint64_t use) {
    return random_bits(random_bits(slot, member), use);
  }

  std::vector<Ranges> run(std::size_t member) const {
    std::vector<Ranges> own(sources_.size());
    std::vector<int> uses = uses_;
    for (const ValueId slot : given_) {
      own[slot] = sources_[slot].right;
      own[slot].elements = disturbed(own[slot].elements, slot, member, nullptr);
    }
    for (const Plan::Step& step : plan_.steps) {
      const NoiseSource& source = sources_[step.output];
      Ranges& result = own[step.output] = source.right;
      check_not_given_up();
      if (!source.is_still && (!has_still_inputs(step) || is_jump(step))) {
        std::vector<const Ranges*> inputs;
        for (const ValueId slot : plan_.inputs_of(step)) inputs.push_back(&own[slot]);
        result.elements = pass_through(
            {step, right_inputs(step), inputs, source.right, key_of(step.output, member, 2)});
      }
      result.elements = disturbed(result.elements, step.output, member, &step);
      for (const ValueId slot : plan_.inputs_of(step)) {
        if (--uses[slot] == 0) own[slot].elements = {};
      }
    }
    return own;
  }

  const Contract& contract_;
  Plan plan_;
  std::vector<NoiseSource> sources_;  ///< by slot, as are the next two
  std::vector<int> uses_;
  std::vector<bool> is_read_;
  std::vector<ValueId> given_;
  std::vector<ValueId> wanted_;
};

}  // namespace

std::vector<Spread> simulate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const std::vector<ValueId>& wanted, const Contract& contract,
                             Noise noise, Encounters& met, Jumps jumps, double blocks) {
  const Sums sums = noise == Noise::drifting ? Sums::simulated : Sums::quick;
  return Ensemble(graph, inputs, wanted, {&contract, &met, sums, false, DType::f32, jumps},
                  noise == Noise::late)
      .spreads(noise == Noise::few ? few_members : ensemble_size, blocks);
}

}  // namespace opdiff
