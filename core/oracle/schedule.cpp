#include "oracle/schedule.hpp"

#include <numeric>

#include "graph/op.hpp"

namespace opdiff {
namespace {

using Step = Plan::Step;

constexpr std::int64_t small_tile = 1 << 12;
constexpr std::int64_t large_tile = 1 << 18;

/// The first axis that is longer than 1, or else the rank.
std::int64_t first_long_axis(const Shape& shape) {
  return std::ranges::find_if(shape, [](std::int64_t size) { return size != 1; }) - shape.begin();
}

bool broadcasts(const Step& step) {
  return step.kind == Step::Kind::addend || step.is("broadcast") || step.is("matmul") ||
         (step.is_primitive() && step.node->op->kind == Op::Kind::elementwise);
}

}  // namespace

Schedule::Schedule(const Plan& plan, Aim aim) : is_kept(plan.slots.size()), plan_(plan) {
  const Shape* largest = nullptr;
  std::int64_t most = 4 * small_tile;
  for (const Step& step : plan.steps) {
    for (const ValueId slot : {plan.inputs_of(step)[0], step.output}) {
      const std::int64_t count = element_count(shape_of(slot));
      if (count <= most || step.only_moves() || (step.is("matmul") && slot != step.output))
        continue;
      most = count;
      largest = &shape_of(slot);
    }
  }
  takes_products_ = most > 4 * large_tile &&
                    std::ranges::any_of(plan.steps, [](const Step& s) { return s.is("matmul"); });
  if (largest == nullptr || (aim == Aim::memory && !takes_products_)) {
    phases.resize(1);
    phases[0].whole.reserve(plan.steps.size());
    for (const Step& step : plan.steps) phases[0].whole.push_back(&step);
    return;
  }
  const std::int64_t tile = takes_products_ ? large_tile : small_tile;
  std::int64_t row = most;
  for (std::int64_t axis = first_long_axis(*largest);
       lead_.empty() || (row > tile && axis + 1 < std::ssize(*largest)); ++axis) {
    lead_.push_back((*largest)[axis]);
    row /= lead_.back();
  }
  rows_per_tile_ = std::max<std::int64_t>(tile / row, 1);
  add_phases(most);
}

void Schedule::add_phases(std::int64_t largest) {
  std::vector<bool> is_tiled(plan_.slots.size());
  std::vector<std::size_t> phase_of(plan_.slots.size());
  for (const Step& step : plan_.steps) {
    const std::span<const ValueId> inputs = plan_.inputs_of(step);
    const auto is_large = [&](ValueId id) {
      return is_tiled[id] || 8 * element_count(shape_of(id)) > largest;
    };
    const bool is_free = step.kind == Step::Kind::free_signs || step.is("reshape");
    const bool worth_it = is_free ? is_tiled[inputs[0]]
                                  : is_large(step.output) || std::ranges::any_of(inputs, is_large);
    const bool tiled = worth_it && is_separable(step);
    const auto reads_its_tile = [&](std::size_t index) {
      const Alignment alignment = alignment_of(step, index);
      return alignment.first_axis == first_long_axis(shape_of(inputs[index])) &&
             alignment.uncut_axis < 0;
    };
    std::size_t phase = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool waits = is_tiled[inputs[i]] && !(tiled && reads_its_tile(i));
      phase = std::max(phase, phase_of[inputs[i]] + (waits ? 1 : 0));
    }
    for (const ValueId id : inputs) is_kept[id] = is_kept[id] || phase_of[id] < phase;
    is_tiled[step.output] = tiled;
    phase_of[step.output] = phase;
    phases.resize(std::max(phases.size(), phase + 1));
    (tiled ? phases[phase].tiled : phases[phase].whole).push_back(&step);
  }
}

bool Schedule::has_lead(ValueId slot) const {
  const Shape& shape = shape_of(slot);
  const std::int64_t first = first_long_axis(shape);
  return first + lead_.size() <= shape.size() &&
         std::equal(lead_.begin(), lead_.end(), shape.begin() + first);
}

/// Whether a tile of the result depends on one slab of each operand.
bool Schedule::is_separable(const Step& step) const {
  if (!has_lead(step.output) || step.kind == Step::Kind::allowance ||
      step.kind == Step::Kind::winner || step.kind == Step::Kind::quantising ||
      step.kind == Step::Kind::winograd) {
    return false;
  }
  const auto end_of_lead = [&](ValueId slot) {
    return first_long_axis(shape_of(slot)) + std::ssize(lead_);
  };
  if (step.is("matmul"))
    return takes_products_ && end_of_lead(step.output) < std::ssize(shape_of(step.output));
  if (!step.is_primitive() || broadcasts(step)) return true;
  const ValueId x = plan_.inputs_of(step)[0];
  const auto is_inner = [&](std::int64_t axis) { return axis >= end_of_lead(x); };
  return has_lead(x) && (step.is("reshape") ||
                         (step.node->op->kind == Op::Kind::reduction &&
                          std::ranges::all_of(step.node->attributes.integers("axes"), is_inner)));
}

Schedule::Alignment Schedule::alignment_of(const Step& step, std::size_t index) const {
  const Shape& shape = shape_of(plan_.inputs_of(step)[index]);
  if (!broadcasts(step)) return {first_long_axis(shape)};
  const Shape& result = shape_of(step.output);
  const std::int64_t first = first_long_axis(result) + std::ssize(shape) - std::ssize(result);
  const std::int64_t last = first + std::ssize(lead_) - 1;
  const bool is_summed = step.is("matmul") && index == 1 && last == std::ssize(shape) - 2;
  return {first, is_summed ? last : -1};
}

std::int64_t Schedule::tiles() const {
  return element_count(lead_) / lead_.back() *
         ((lead_.back() + rows_per_tile_ - 1) / rows_per_tile_);
}

Slab Schedule::slab_of(const Shape& shape, const Alignment& alignment, std::int64_t tile) const {
  Slab slab{0, shape};
  for (std::int64_t i = std::ssize(lead_) - 1, rows = rows_per_tile_; i >= 0; --i, rows = 1) {
    const std::int64_t tiles_along = (lead_[i] + rows - 1) / rows;
    const std::int64_t start = tile % tiles_along * rows;
    tile /= tiles_along;
    const std::int64_t axis = alignment.first_axis + i;
    if (axis < 0 || axis == alignment.uncut_axis || shape[axis] == 1) continue;
    slab.first += std::accumulate(shape.begin() + axis + 1, shape.end(), start, std::multiplies());
    slab.shape[axis] = std::min(rows, lead_[i] - start);
  }
  return slab;
}

Slab Schedule::result_of(const Step& step, std::int64_t tile) const {
  const Shape& shape = shape_of(step.output);
  return slab_of(shape, {first_long_axis(shape)}, tile);
}

Slab Schedule::operand_of(const Step& step, std::size_t index, std::int64_t tile) const {
  return slab_of(shape_of(plan_.inputs_of(step)[index]), alignment_of(step, index), tile);
}

}  // namespace opdiff
