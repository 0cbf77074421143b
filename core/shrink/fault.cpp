#include "shrink/fault.hpp"

#include "shrink/edits.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// The ways in which a layout differs from the dense one.
std::vector<std::string> states_of(const Layout& layout) {
  std::vector<std::string> states;
  Shape axes = axis_range(0, std::ssize(layout.shape));
  std::erase_if(axes, [&](std::int64_t axis) { return layout.shape[axis] < 2; });
  const auto stride = [&](std::int64_t axis) { return std::abs(layout.strides[axis]); };
  if (std::erase_if(axes, [&](std::int64_t axis) { return stride(axis) == 0; }) > 0)
    states.emplace_back("has a stride of 0");
  if (std::ranges::any_of(axes, [&](std::int64_t axis) { return layout.strides[axis] < 0; }))
    states.emplace_back("is reversed");
  if (!std::ranges::is_sorted(axes, std::greater<>{}, stride)) states.emplace_back("is transposed");
  std::int64_t reach = 1;
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) {
    reach += stride(axis) * (layout.shape[axis] - 1);
    count *= layout.shape[axis];
  }
  if (reach > count) states.emplace_back("has gaps");
  if (states.empty() && layout.strides != Layout::dense(layout.shape).strides)
    states.emplace_back("has an unusual stride on an axis of size 1");
  if (spare_offset(layout) != 0) states.emplace_back("starts at an offset");
  return states;
}

}  // namespace

Symptom symptom_of(const Result& result) {
  Symptom symptom{result.cause, result.op, result.ending};
  if (result.cause == Cause::error)
    std::erase_if(symptom.detail, [](char c) { return c >= '0' && c <= '9'; });
  if (result.fails_only_fused && result.op.empty()) symptom.detail += " (only when fused)";
  return symptom;
}

bool shows(const Result& result, const Symptom& symptom) {
  if (!is_failure(result.status)) return false;
  const Symptom found = symptom_of(result);
  // Where no node could be blamed, one may be once it stands alone.
  return found.cause == symptom.cause &&
         (found.detail == symptom.detail || symptom.detail.empty()) &&
         (found.op == symptom.op || symptom.op.empty());
}

std::vector<Condition> conditions_of(const MaterialisedTrial& trial, bool dtypes) {
  std::vector<Condition> all;
  const auto add = [&](const std::string& subject, const Placement& place, const char* sharing) {
    if (place.shares) return all.push_back({subject, sharing + trial.inputs[*place.shares].name});
    for (const std::string& state : states_of(place.layout)) all.push_back({subject, state});
    if (place.remote) all.push_back({subject, "comes from another device"});
  };
  for (const MaterialisedTrial::Input& in : trial.inputs)
    add(in.name, in.place, "is in the buffer of ");
  for (std::size_t i = 0; i < trial.outputs.size(); ++i) {
    add(trial.outputs.size() == 1 ? "the output" : fmt::format("output {}", i),
        trial.outputs[i].place, "overwrites ");
  }
  for (const MaterialisedTrial::Input& in : trial.inputs) {
    const DType dtype = in.values.dtype();
    if (!dtypes || !is_other_float(dtype)) continue;
    const std::string state = fmt::format("is {}", to_string(dtype));
    if (std::ranges::count(all, state, &Condition::state) == 0) all.push_back({in.name, state});
  }
  if (std::ranges::any_of(trial.inputs, &MaterialisedTrial::Input::constant))
    all.push_back({"an operand", "is a constant"});
  if (trial.runs > 1) all.push_back({"it", "runs more than once"});
  if (trial.threads > 0) all.push_back({"it", fmt::format("runs on {} threads", trial.threads)});
  if (trial.twin) all.push_back({"it", "runs in turn with a nearly identical call"});
  return all;
}

std::string sentence_of(const std::vector<Condition>& conditions) {
  std::string text;
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    text += i == 0 ? "It fails only when " : i + 1 == conditions.size() ? " and " : ", ";
    text += conditions[i].subject + " " + conditions[i].state;
  }
  return text.empty() ? text : text + ".";
}

}  // namespace opdiff
