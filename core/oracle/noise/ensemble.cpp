#include "oracle/noise/ensemble.hpp"

#include "oracle/noise/draws.hpp"
#include "oracle/noise/members.hpp"
#include "oracle/schedule.hpp"
#include "platform/own_work.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

/// What lies between a value and the outputs.
enum class Stage : std::uint8_t {
  late,     ///< no matrix product
  operand,  ///< moves and roundings, and then one product
  early
};

std::vector<Stage> stages_of(const Plan& plan) {
  std::vector<Stage> stages(plan.slots.size(), Stage::late);
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    Stage stage = stages[step->output];
    const bool keeps_values =
        !step->is_primitive() || step->is("cast") || step->node->op->kind == Op::Kind::movement;
    if (stage == Stage::operand && !keeps_values) stage = Stage::early;
    if (stage == Stage::late && step->is("matmul")) stage = Stage::operand;
    for (const ValueId slot : plan.inputs_of(*step)) stages[slot] = std::max(stages[slot], stage);
  }
  return stages;
}

/// By slot, whether some step computes with it. A result that none does is left unrounded: its last
/// rounding is known exactly, and need not be estimated.
std::vector<bool> readers_of(const Plan& plan) {
  std::vector<bool> is_read(plan.slots.size());
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const bool only_last = !step->is_primitive() && step->kind != Step::Kind::winner;
    const bool passes_on = only_last || step->only_moves();
    const std::span<const ValueId> inputs = plan.inputs_of(*step);
    for (const ValueId slot : only_last ? inputs.last(1) : inputs)
      is_read[slot] = is_read[slot] || !passes_on || is_read[step->output];
  }
  return is_read;
}

std::uint64_t key_of(ValueId slot, std::size_t member, std::uint64_t use) {
  return random_bits(random_bits(slot, member), use);
}

/// `x`, whose draws start at `first`, with the noise of the slot's own step.
Elements disturbed(Elements x, const NoiseSource& source, const Step* step, ValueId slot,
                   std::size_t member, std::size_t first) {
  const auto draw = [&](std::uint64_t use, const auto& apply) {
    Elements y = Elements::numbers(x.size());
    apply(Draw{numbers_of(source.right), numbers_of(x), numbers_of(y), x.size(),
               key_of(slot, member, use), member, first});
    y.seal();
    x = std::move(y);
  };
  if (!source.size.empty()) {
    draw(0, [&](const Draw& numbers) {
      add_errors(numbers,
                 {numbers_of(source.size), source.bias.empty() ? nullptr : numbers_of(source.bias),
                  source.own, source.shared, format_of(source.right.dtype).largest});
    });
  }
  if (source.rounded_to && step != nullptr) {
    draw(1, [&](const Draw& numbers) {
      round_at_random(numbers, {format_of(*source.rounded_to), step->kind == Step::Kind::narrowing,
                                step->setting.contract->rounds_to_nearest});
    });
  }
  return x;
}

/// It takes the schedule's phases and tiles in turn. For each it finds the right values and their
/// noise, and then runs one member after another.
class Ensemble {
 public:
  Ensemble(const Graph& graph, const std::vector<Tensor>& inputs, const Setting& setting,
           Noise noise, double blocks)
      : plan_(graph, std::min(inputs.size(), graph.inputs().size()), setting),
        schedule_(plan_, Schedule::Aim::memory),
        size_(noise == Noise::few ? few_members : ensemble_size),
        blocks_(blocks),
        stages_(noise == Noise::late ? stages_of(plan_)
                                     : std::vector(plan_.slots.size(), Stage::late)),
        is_read_(readers_of(plan_)),
        values_(plan_.slots.size()),
        uses_(plan_.slots.size()) {
    for (const ValueId slot : plan_.operands) ++uses_[slot];
    const std::size_t count = std::min(inputs.size(), graph.inputs().size());
    for (ValueId slot = 0; slot < values_.size(); ++slot) {
      const Tensor* given = slot < count ? &inputs[slot] : plan_.slots[slot].constant;
      if (given == nullptr) continue;
      const NoiseSource source = source_of_input(*given, *setting.contract);
      values_[slot] = {source.right, source.is_exact, source.is_exact};
      for (std::size_t member = 0; member < size_ && !source.is_exact; ++member) {
        values_[slot].members.push_back(
            disturbed(source.right.elements, source, nullptr, slot, member, 0));
      }
    }
  }

  std::vector<Spread> spreads(const std::vector<ValueId>& wanted, bool rounds_to_nearest) {
    for (const ValueId id : wanted) ++uses_[plan_.values[id]];
    for (const Schedule::Phase& phase : schedule_.phases) {
      run(phase.whole, false);
      run(phase.tiled, true);
    }
    std::vector<Spread> all;
    for (const ValueId id : wanted) {
      Value& value = values_[plan_.values[id]];
      value.members.resize(size_, value.right.elements);
      all.emplace_back(value.right, value.members, rounds_to_nearest, blocks_);
    }
    return all;
  }

 private:
  struct Value {
    Ranges right;
    bool is_exact = true;  ///< no error comes before it
    bool is_still = true;  ///< every member has the right values
    std::vector<Elements> members;
  };

  /// One step, whole or in one tile, at which the members differ from the right values.
  struct Work {
    struct Operand {
      Ranges right;
      bool is_still;
      std::size_t first;
    };

    const Step* step;
    std::vector<Operand> operands;
    NoiseSource source;
    std::size_t first = 0;
  };

  /// The steps that run together.
  struct Batch {
    const std::vector<const Step*>& steps;
    bool is_tiled;
    std::vector<int> uses;  ///< by slot, among these steps, as is the next
    std::vector<bool> is_made;
  };

  void run(const std::vector<const Step*>& steps, bool is_tiled) {
    if (steps.empty()) return;
    Batch batch{steps, is_tiled, std::vector<int>(uses_.size()), std::vector<bool>(uses_.size())};
    for (const Step* step : steps) {
      batch.is_made[step->output] = true;
      for (const ValueId slot : plan_.inputs_of(*step)) {
        ++batch.uses[slot];
        --uses_[slot];
      }
    }
    for (std::int64_t tile = 0; tile < (is_tiled ? schedule_.tiles() : 1); ++tile) {
      const std::vector<Work> works = prepare(batch, tile);
      for (std::size_t member = 0; member < size_; ++member) run_member(batch, works, member);
    }
    for (ValueId slot = 0; slot < values_.size(); ++slot) {
      if (batch.uses[slot] > 0 && uses_[slot] == 0) values_[slot] = {};
    }
  }

  /// Puts `part` in its place in what later steps read.
  void keep(const Batch& batch, ValueId slot, std::size_t first, const Elements& part,
            Elements& whole) const {
    if (!batch.is_tiled) {
      whole = part;
      return;
    }
    if (first == 0) whole = Elements::numbers(element_count(plan_.slots[slot].type->shape));
    whole.assign(first, part);
  }

  std::vector<Work> prepare(const Batch& batch, std::int64_t tile) {
    std::vector<Value> made(values_.size());
    std::vector<int> uses = batch.uses;
    std::vector<Work> works;
    for (const Step* step : batch.steps) {
      check_not_given_up();
      Work work{step};
      bool are_exact = true;
      bool are_still = true;
      for (const ValueId slot : plan_.inputs_of(*step)) {
        const Value& value = (batch.is_made[slot] ? made : values_)[slot];
        Slab slab{0, value.right.shape};
        if (batch.is_tiled && !batch.is_made[slot])
          slab = schedule_.operand_of(*step, work.operands.size(), tile);
        work.operands.push_back({slab.of(value.right), value.is_still, slab.first});
        are_exact = are_exact && value.is_exact;
        are_still = are_still && value.is_still;
        if (--uses[slot] == 0) made[slot] = {};
      }
      const ValueId slot = step->output;
      const Type& type = *plan_.slots[slot].type;
      const Slab slab = batch.is_tiled ? schedule_.result_of(*step, tile) : Slab{0, type.shape};
      const Stage stage = stages_[slot];
      NoiseSource& source = work.source = source_of_step(
          *step, right_of(work), are_exact, {type.dtype, slab.shape}, stage == Stage::late);
      if (stage == Stage::early || (step->kind != Step::Kind::narrowing && !is_read_[slot]))
        source.rounded_to.reset();
      const bool is_still =
          source.is_exact || (stage != Stage::late && !source.rounded_to && are_still);
      made[slot] = {source.right, source.is_exact, is_still};
      work.first = slab.first;
      if (uses_[slot] > 0) keep_right(batch, work, made[slot]);
      if (!is_still) works.push_back(std::move(work));
    }
    return works;
  }

  void keep_right(const Batch& batch, const Work& work, const Value& part) {
    const ValueId slot = work.step->output;
    Value& whole = values_[slot];
    whole.right.dtype = part.right.dtype;
    whole.right.shape = plan_.slots[slot].type->shape;
    whole.is_exact = whole.is_exact && part.is_exact;
    whole.is_still = whole.is_still && part.is_still;
    whole.members.resize(size_);
    keep(batch, slot, work.first, part.right.elements, whole.right.elements);
    for (std::size_t member = 0; member < size_ && part.is_still; ++member)
      keep(batch, slot, work.first, part.right.elements, whole.members[member]);
  }

  static std::vector<const Ranges*> right_of(const Work& work) {
    std::vector<const Ranges*> right;
    for (const Work::Operand& operand : work.operands) right.push_back(&operand.right);
    return right;
  }

  void run_member(const Batch& batch, const std::vector<Work>& works, std::size_t member) {
    std::vector<Elements> made(values_.size());
    std::vector<int> uses = batch.uses;
    for (const Work& work : works) {
      check_not_given_up();
      const Step& step = *work.step;
      std::vector<Ranges> own;
      for (const ValueId slot : plan_.inputs_of(step)) {
        const Work::Operand& operand = work.operands[own.size()];
        Elements& x = own.emplace_back(operand.right).elements;
        if (operand.is_still) continue;
        x = batch.is_made[slot] ? made[slot]
                                : values_[slot].members[member].part(operand.first, x.size());
        if (--uses[slot] == 0) made[slot] = {};
      }
      Elements y = work.source.right.elements;
      if (!std::ranges::all_of(work.operands, &Work::Operand::is_still) || is_jump(step)) {
        std::vector<const Ranges*> inputs;
        for (const Ranges& x : own) inputs.push_back(&x);
        y = pass_through(
            {step, right_of(work), inputs, work.source.right, key_of(step.output, member, 2)});
      }
      y = disturbed(std::move(y), work.source, &step, step.output, member,
                    work.first + salt_of(work.source.right.elements, blocks_));
      if (uses_[step.output] > 0)
        keep(batch, step.output, work.first, y, values_[step.output].members[member]);
      if (uses[step.output] > 0) made[step.output] = std::move(y);
    }
  }

  Plan plan_;
  Schedule schedule_;
  std::size_t size_;
  double blocks_;
  std::vector<Stage> stages_;  ///< by slot, as are the rest
  std::vector<bool> is_read_;
  std::vector<Value> values_;  ///< those that are given, or that later steps read
  std::vector<int> uses_;      ///< by the steps that have yet to start
};

}  // namespace

std::vector<Spread> simulate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const std::vector<ValueId>& wanted, const Contract& contract,
                             Noise noise, Encounters& met, Jumps jumps, double blocks) {
  const Sums sums = noise == Noise::drifting ? Sums::simulated : Sums::quick;
  return Ensemble(graph, inputs, {&contract, &met, sums, false, DType::f32, jumps}, noise, blocks)
      .spreads(wanted, contract.rounds_to_nearest);
}

}  // namespace opdiff
