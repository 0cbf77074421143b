#include "backend/signature.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "tensor/walk.hpp"

namespace opdiff {
namespace {

std::string attribute_text(const Attributes::Attribute& attribute) {
  if (const auto* list = std::get_if<Shape>(&attribute))
    return fmt::format("{}", fmt::join(*list, ","));
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, attribute);
}

/// One word for a layout, so that a known issue can name the kind that it is about.
std::string layout_class(const Layout& layout) {
  if (layout.is_dense()) return "dense";
  Shape order = axis_range(0, std::ssize(layout.shape));
  std::erase_if(order, [&](std::int64_t axis) { return layout.shape[axis] == 1; });
  std::ranges::stable_sort(order, std::greater<>{},
                           [&](std::int64_t axis) { return layout.strides[axis]; });
  const std::int64_t least = layout.strides[order.back()];
  if (least <= 0) return least < 0 ? "reversed" : "expanded";
  return layout.transposed(order).is_dense() ? fmt::format("order{}", fmt::join(order, ""))
                                             : "gapped";
}

/// As the nodes read them, so that a known issue can tell operands by their places.
std::vector<ValueId> inputs_as_read(const Program& program) {
  std::vector<ValueId> ids;
  for (const Node& node : program.graph.nodes()) {
    for (const ValueId id : node.inputs) {
      if (id < program.inputs.size()) ids.push_back(id);
    }
  }
  return ids;
}

std::string call_text(const Program& program) {
  std::string text;
  for (const Node& node : program.graph.nodes())
    text += (text.empty() ? "" : "+") + op_text(node.name(), node.attributes);
  return text + tensors_text(program);
}

char* call_note = nullptr;

}  // namespace

void CallInProgress::note_in(char* memory) { call_note = memory; }

CallInProgress::CallInProgress(const Program& program, const Executable* executable) {
  if (call_note == nullptr) return;
  const std::size_t nodes = program.graph.nodes().size();
  const std::string text = nodes > 4               ? fmt::format("a graph of {} nodes", nodes)
                           : executable != nullptr ? signature_of(program, *executable)
                                                   : call_text(program);
  call_note[text.copy(call_note, room - 1)] = 0;
}

CallInProgress::~CallInProgress() {
  if (call_note != nullptr) *call_note = 0;
}

std::string op_text(const std::string& name, const Attributes& attributes) {
  std::vector<std::string> settings;
  for (const auto& [key, value] : attributes.entries())
    settings.push_back(key + "=" + (key == "body" ? "..." : attribute_text(value)));
  return settings.empty() ? name : fmt::format("{}({})", name, fmt::join(settings, " "));
}

std::string tensors_text(const Program& program) {
  std::string text;
  const auto add = [&](ValueId id, const Layout& layout) {
    text += fmt::format(" {}{{{}}}:{}", to_string(program.graph.type(id)),
                        fmt::join(layout.strides, ","), layout_class(layout));
  };
  for (const ValueId id : inputs_as_read(program)) add(id, program.inputs[id].layout);
  text += " ->";
  for (std::size_t i = 0; i < program.outputs.size(); ++i)
    add(program.graph.outputs()[i], program.outputs[i].layout);
  return text;
}

std::string signature_of(const Program& program, const Executable& executable) {
  const std::string text = call_text(program);
  const std::string library = executable.library();
  return library.empty() ? text : text + " by " + library;
}

std::vector<Layout> layouts_of(const Program& program) {
  std::vector<Layout> layouts;
  for (const ValueId id : inputs_as_read(program)) layouts.push_back(program.inputs[id].layout);
  for (const Argument& output : program.outputs) layouts.push_back(output.layout);
  return layouts;
}

}  // namespace opdiff
