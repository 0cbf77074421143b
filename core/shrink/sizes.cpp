// The edits of a trial's shapes. Layouts, indices and attributes have to follow.

#include "graph/op.hpp"
#include "shrink/edits.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Every attribute that holds the old length, holding the new one.
Attributes following(const Attributes& attributes, const Cut& cut) {
  Attributes result = attributes;
  for (const auto& [name, value] : attributes.entries()) {
    if (names_axes(name)) continue;
    if (const auto* number = std::get_if<std::int64_t>(&value); number && *number == cut.from)
      result = result.with(name, cut.to);
    if (const auto* list = std::get_if<Shape>(&value)) {
      Shape changed = *list;
      std::ranges::replace(changed, cut.from, cut.to);
      result = result.with(name, changed);
    }
  }
  return result;
}

/// What a step's attributes might have to become: one number scaled as the axis is, or less by as
/// much.
std::vector<Attributes> guesses(const Attributes& attributes, const Cut& cut) {
  std::vector<Attributes> all{attributes, following(attributes, cut)};
  if (cut.eager) std::swap(all[0], all[1]);
  for (const auto& [name, value] : attributes.entries()) {
    const auto* list = std::get_if<Shape>(&value);
    for (std::size_t i = 0; list != nullptr && !names_axes(name) && i < list->size(); ++i) {
      for (const std::int64_t number :
           {(*list)[i] * cut.to / cut.from, (*list)[i] - (cut.from - cut.to)}) {
        Shape changed = *list;
        changed[i] = number;
        if (number > 0) all.push_back(attributes.with(name, changed));
      }
    }
  }
  return all;
}

/// The attributes of a step whose first operand, of `rank`, has lost `axis`.
Attributes less_axis(const Attributes& attributes, std::int64_t rank, std::int64_t axis) {
  Attributes result = attributes;
  for (const auto& [name, value] : attributes.entries()) {
    const auto* number = std::get_if<std::int64_t>(&value);
    if (number != nullptr && names_axes(name) && (*number > axis || *number == rank - 1))
      result = result.with(name, *number - 1);
    if (!std::holds_alternative<Shape>(value)) continue;
    Shape list = std::get<Shape>(value);
    if (names_axes(name) || std::ranges::is_permutation(list, axis_range(0, rank))) {
      std::erase(list, axis);
      for (std::int64_t& other : list) other -= other > axis ? 1 : 0;
    } else if (std::ssize(list) == rank) {
      list.erase(list.begin() + axis);
    }
    result = result.with(name, list);
  }
  return result;
}

/// Gives each step the first of its `choices` that suits its operands.
void choose_attributes(
    MaterialisedTrial& trial,
    const std::function<std::vector<Attributes>(std::size_t, const Values&)>& choices) {
  const Built built(trial, [&](std::size_t n, const Values& operands) {
    MaterialisedTrial::Step& step = trial.steps[n];
    std::string why;
    for (const Attributes& attributes : choices(n, operands)) {
      try {
        Values results = call_all(step.op, operands, attributes);
        step.attributes = attributes;
        return results;
      } catch (const Error& error) {
        why = error.what();
      }
    }
    throw Error(why);
  });
  for (const MaterialisedTrial::Step& step : trial.steps) {
    const Op& op = find_op(step.op);
    if (!op.indexes || step.operands[1].step) continue;
    const std::int64_t limit = op.indexes(built[step.operands[0]].shape(), step.attributes);
    Tensor& indices = trial.inputs[step.operands[1].index].values;
    std::vector<double> values = indices.values();
    for (double& index : values) {
      if (!is_valid_index(index, limit, step.attributes)) index = std::fmod(index, limit);
    }
    indices = Tensor(indices.dtype(), indices.shape(), values);
  }
}

Layout less_axis(Layout layout, std::size_t axis) {
  layout.shape.erase(layout.shape.begin() + static_cast<std::ptrdiff_t>(axis));
  layout.strides.erase(layout.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  return layout;
}

}  // namespace

std::int64_t spare_offset(const Layout& layout) {
  std::int64_t offset = layout.offset;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] < 0 && layout.shape[axis] > 1)
      offset += layout.strides[axis] * (layout.shape[axis] - 1);
  }
  return offset;
}

Layout refitted(const Layout& layout, const Shape& shape) {
  if (layout.shape == shape) return layout;
  Layout result = Layout::dense(shape);
  result.offset = spare_offset(layout);
  if (layout.strides == Layout::dense(layout.shape).strides) return result;
  if (layout.shape.size() > shape.size() && contains(layout.shape, 1)) {
    const auto differs = std::ranges::mismatch(layout.shape, shape).in1;
    const auto unit = *differs == 1 ? differs : std::ranges::find(layout.shape, 1);
    return refitted(less_axis(layout, unit - layout.shape.begin()), shape);
  }
  if (layout.shape.size() != shape.size()) return result;

  Shape order = axis_range(0, std::ssize(shape));
  std::ranges::sort(order, {}, [&](std::int64_t axis) {
    return std::tuple(std::abs(layout.strides[axis]), layout.shape[axis] > 1, -axis);
  });
  // The room that the axes so far take, before and after.
  std::int64_t before = 1;
  std::int64_t after = 1;
  for (const std::int64_t axis : order) {
    const std::int64_t old = std::abs(layout.strides[axis]);
    std::int64_t stride = old % before == 0 ? old / before * after : after + (old - before);
    if (old != 0 && old < before) stride = layout.shape[axis] > 1 ? after : old;
    result.strides[axis] = layout.strides[axis] < 0 ? -stride : stride;
    if (old == 0 || layout.shape[axis] <= 1) continue;
    if (layout.strides[axis] < 0) result.offset += stride * (shape[axis] - 1);
    before = old * layout.shape[axis];
    after = stride * shape[axis];
  }
  return result;
}

MaterialisedTrial with_outputs_refitted(MaterialisedTrial trial) {
  const Built built(trial);
  for (MaterialisedTrial::Output& output : trial.outputs) {
    Placement& place = output.place;
    place.layout = place.shares ? trial.inputs[*place.shares].place.layout
                                : refitted(place.layout, built[output.value].shape());
  }
  return trial;
}

MaterialisedTrial shortened(MaterialisedTrial trial, const Cut& cut) {
  for (std::size_t i = 0; i < trial.inputs.size(); ++i) {
    MaterialisedTrial::Input& in = trial.inputs[i];
    Layout part = in.values.layout();
    for (std::size_t axis = 0; axis < part.shape.size(); ++axis) {
      if (part.shape[axis] != cut.from || !cut.applies(i, part.shape.size() - 1 - axis)) continue;
      part.shape[axis] = cut.to;
      if (cut.keeps_tail) part.offset += (cut.from - cut.to) * part.strides[axis];
    }
    if (part.shape == in.values.shape()) continue;
    in.values = gathered(in.values.dtype(), in.values.storage().data(), part);
    in.place.layout = refitted(in.place.layout, part.shape);
  }
  choose_attributes(
      trial, [&](std::size_t n, const Values&) { return guesses(trial.steps[n].attributes, cut); });
  return with_outputs_refitted(std::move(trial));
}

MaterialisedTrial without_axis(MaterialisedTrial trial, std::size_t from_back) {
  const Built before(trial);
  for (MaterialisedTrial::Input& in : trial.inputs) {
    const std::size_t rank = in.values.shape().size();
    if (from_back >= rank || in.values.shape()[rank - 1 - from_back] != 1) continue;
    in.values = gathered(in.values.dtype(), in.values.storage().data(),
                         less_axis(in.values.layout(), rank - 1 - from_back));
    in.place.layout = less_axis(in.place.layout, rank - 1 - from_back);
  }
  choose_attributes(trial, [&](std::size_t n, const Values& operands) {
    const MaterialisedTrial::Step& step = trial.steps[n];
    const std::int64_t rank = before[step.operands[0]].rank();
    const std::int64_t axis = rank - 1 - static_cast<std::int64_t>(from_back);
    if (operands[0].rank() == rank || axis < 0) return std::vector{step.attributes};
    return std::vector{less_axis(step.attributes, rank, axis), step.attributes};
  });
  return with_outputs_refitted(std::move(trial));
}

}  // namespace opdiff
