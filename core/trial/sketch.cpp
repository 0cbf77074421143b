#include "trial/sketch.hpp"

#include <fmt/ranges.h>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::size_t most_boxes = 80;

std::string clipped(std::string text) {
  constexpr std::size_t longest = 200;
  return text.size() > longest ? text.replace(longest, std::string::npos, "...") : text;
}

void add_placement(std::vector<std::string>& notes, const PlacedGraph& placed, ValueId id) {
  const Placement& placement = placed.values[id];
  if (!placement.layout.is_dense())
    notes.push_back("strides " + list_text(placement.layout.strides));
  if (placement.shares && *placement.shares < placed.graph.inputs().size())
    notes.push_back("in the buffer of " + placed.graph.inputs()[*placement.shares].name);
  if (placement.remote) notes.emplace_back("from another device");
}

Sketch::Box operand_box(const PlacedGraph& placed, ValueId id) {
  const Graph& graph = placed.graph;
  Sketch::Box box{.type = to_string(graph.type(id))};
  if (id >= graph.inputs().size()) {
    const auto makes = [id](const Node& node) { return std::ranges::count(node.outputs, id) > 0; };
    const auto maker = std::ranges::find_if(graph.nodes(), makes);
    box.kind = "earlier";
    box.name = maker->name();
    box.node = maker - graph.nodes().begin() + 1;
    return box;
  }
  const std::string& name = graph.inputs()[id].name;
  const std::optional<Tensor>& constant = graph.inputs()[id].constant;
  const bool is_number = constant && element_count(constant->shape()) == 1;
  std::vector<std::string> notes;
  add_placement(notes, placed, id);
  box.kind = constant ? "constant" : "input";
  box.name = is_number ? fmt::format("{:g}", constant->at(0)) : clipped(name);
  box.note = clipped(fmt::format("{}", fmt::join(notes, ", ")));
  return box;
}

Sketch::Box node_box(const PlacedGraph& placed, std::size_t index) {
  const Graph& graph = placed.graph;
  const Node& node = graph.nodes()[index];
  Sketch::Box box{.kind = "op", .name = node.name(), .node = index + 1};
  std::vector<std::string> notes;
  std::vector<std::string> types;
  for (const auto& entry : node.attributes.entries()) {
    const auto text = [&](const auto& value) { return fmt::format("{}={}", entry.first, value); };
    notes.push_back(std::visit(text, entry.second));
  }
  for (const ValueId id : node.outputs) {
    types.push_back(to_string(graph.type(id)));
    box.output = box.output || std::ranges::count(graph.outputs(), id) > 0;
    add_placement(notes, placed, id);
  }
  box.type = clipped(fmt::format("{}", fmt::join(types, ", ")));
  box.note = clipped(fmt::format("{}", fmt::join(notes, ", ")));
  return box;
}

/// The first node to show, so that there is room for the one at `last`.
std::size_t first_shown(const Graph& graph, std::size_t last) {
  std::size_t boxes = graph.nodes()[last].inputs.size() + 1;
  for (; last > 0; --last) {
    boxes += graph.nodes()[last - 1].inputs.size() + 1;
    if (boxes >= most_boxes) break;
  }
  return last;
}

}  // namespace

Sketch sketch_of(const Trial& trial) { return sketch_of(place(trial, trial.graph), std::nullopt); }

Sketch sketch_of(const PlacedGraph& placed, std::optional<std::size_t> wrong) {
  const std::vector<Node>& nodes = placed.graph.nodes();
  Sketch sketch{.omitted = nodes.size()};
  std::map<ValueId, std::size_t> box_of;
  for (std::size_t n = wrong ? first_shown(placed.graph, *wrong) : 0; n < nodes.size(); ++n) {
    if (!sketch.boxes.empty() && sketch.boxes.size() + nodes[n].inputs.size() >= most_boxes) break;
    Sketch::Box box = node_box(placed, n);
    box.wrong = n == wrong;
    for (const ValueId id : nodes[n].inputs) {
      if (box.from.size() == most_boxes) break;
      if (box_of.try_emplace(id, sketch.boxes.size()).second)
        sketch.boxes.push_back(operand_box(placed, id));
      box.from.push_back(box_of[id]);
    }
    for (const ValueId id : nodes[n].outputs) box_of[id] = sketch.boxes.size();
    sketch.boxes.push_back(std::move(box));
    --sketch.omitted;
  }
  return sketch;
}

}  // namespace opdiff
