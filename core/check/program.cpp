#include "check/program.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "graph/rebuild.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Gives each value a buffer, the same one where values are the same or share.
Program assemble(const Graph& graph, const std::vector<Placement>& places,
                 const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs,
                 int device) {
  Program program{.graph = graph, .device = device};
  std::map<ValueId, std::size_t> buffers;
  const auto argument = [&](ValueId id) {
    Layout layout = places[id].layout;
    layout.offset += guard_elements;
    return Argument{
        layout, buffers.try_emplace(places[id].shares.value_or(id), buffers.size()).first->second};
  };
  for (const ValueId id : inputs) program.inputs.push_back(argument(id));
  for (const ValueId id : outputs) program.outputs.push_back(argument(id));
  return program;
}

std::vector<ValueId> first_ids(std::size_t count) {
  std::vector<ValueId> ids(count);
  for (ValueId id = 0; id < count; ++id) ids[id] = id;
  return ids;
}

class Lowerer {
 public:
  Lowerer(Backend& backend, int device) : backend_(backend), device_(device) {}

  bool replaced() const { return replaced_; }

  /// Gives all of the graph's values, by their ids.
  Values lower(const Placed& placed, const Values& inputs) {
    return replay(placed.graph, inputs, [&](const Node& node, const Values& operands) {
      if (node.name() == "either") return Values{operands[0]};
      if (!node.definition || takes(placed, node)) return same_node(node, operands);
      replaced_ = true;
      return picked(lower(definition_of(placed, node), operands), node.definition->outputs());
    });
  }

 private:
  bool takes(const Placed& placed, const Node& node) {
    return !std::holds_alternative<Declined>(backend_.compile(program_of(placed, node, device_)));
  }

  /// The definition's inputs and outputs lie where the node's do.
  static Placed definition_of(const Placed& outer, const Node& node) {
    Placed inner{*node.definition, {}};
    for (const Type& type : inner.graph.types())
      inner.values.push_back({Layout::dense(type.shape)});
    for (ValueId i = 0; i < node.inputs.size(); ++i) {
      inner.values[i].layout = outer.values[node.inputs[i]].layout;
    }
    for (ValueId i = 0; i < node.outputs.size(); ++i) {
      inner.values[inner.graph.outputs()[i]].layout = outer.values[node.outputs[i]].layout;
    }
    return inner;
  }

  Backend& backend_;
  int device_;
  bool replaced_ = false;
};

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

}  // namespace

Placed place(const Trial& trial, const Graph& graph) {
  Placed placed{graph, trial.inputs};
  for (ValueId id = trial.inputs.size(); id < graph.types().size(); ++id) {
    placed.values.push_back({Layout::dense(graph.type(id).shape)});
  }
  for (std::size_t i = 0; i < trial.outputs.size(); ++i) {
    placed.values[graph.outputs()[i]] = trial.outputs[i];
  }
  return placed;
}

Program program_of(const Placed& placed, int device) {
  const Graph& graph = placed.graph;
  return assemble(graph, placed.values, first_ids(graph.inputs().size()), graph.outputs(), device);
}

Program program_of(const Placed& placed, const Node& node, int device) {
  return assemble(graph_of(placed.graph, node), placed.values, node.inputs, node.outputs, device);
}

bool overwrites_too_soon(const Placed& placed) {
  std::vector<ValueId> gone;
  for (const Node& node : placed.graph.nodes()) {
    if (std::ranges::find_first_of(node.inputs, gone) != node.inputs.end()) return true;
    for (const ValueId id : node.outputs) {
      if (const auto input = placed.values[id].shares) gone.push_back(*input);
    }
  }
  return false;
}

std::optional<Graph> lower(const Trial& trial, Backend& backend, int device,
                           std::vector<std::size_t>* origins) {
  Lowerer lowerer(backend, device);
  const Values inputs = sources_of(trial.graph);
  const Values values = lowerer.lower(place(trial, trial.graph), inputs);
  if (!lowerer.replaced()) return std::nullopt;
  const Values outputs = picked(values, trial.graph.outputs());
  if (origins != nullptr) {
    std::vector<Values> results;
    for (const Node& node : trial.graph.nodes()) results.push_back(picked(values, node.outputs));
    *origins = origins_of(inputs, outputs, results);
  }
  return Graph(inputs, outputs);
}

std::string op_text(const std::string& name, const Attributes& attributes) {
  std::vector<std::string> settings;
  for (const auto& [key, value] : attributes.entries())
    settings.push_back(key + "=" + attribute_text(value));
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
  std::string text;
  for (const Node& node : program.graph.nodes())
    text += (text.empty() ? "" : "+") + op_text(node.name(), node.attributes);
  text += tensors_text(program);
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
