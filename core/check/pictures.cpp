#include "check/pictures.hpp"

#include <fmt/ranges.h>

#include "check/memory.hpp"
#include "check/program.hpp"
#include "judge/statistics.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// A little over 64, so that a size just past a power of two keeps its detail.
constexpr std::int64_t most_cells = 72;
constexpr std::int64_t most_cells_of_a_vector = 1100;
constexpr std::size_t most_boxes = 80;

std::int64_t cells_for(std::int64_t size, std::int64_t side) { return (size + side - 1) / side; }
std::int64_t columns_of(const Shape& shape) { return shape.size() > 1 ? shape.back() : 1; }

void raise_row(std::string& row, const std::string& other) {
  std::ranges::transform(row, other, row.begin(), [](char a, char b) { return std::max(a, b); });
}

char level_of(const Range& want, double got, bool accepted) {
  const double ratio = ratio_of(want, got, accepted);
  const auto below = [ratio](double level) { return level < ratio; };
  return static_cast<char>('0' + std::ranges::count_if(HeatMap::levels, below));
}

std::string clipped(std::string text) {
  constexpr std::size_t longest = 200;
  return text.size() > longest ? text.replace(longest, std::string::npos, "...") : text;
}

void add_placement(std::vector<std::string>& notes, const Placed& placed, ValueId id) {
  const Placement& placement = placed.values[id];
  if (!placement.layout.is_dense())
    notes.push_back("strides " + list_text(placement.layout.strides));
  if (placement.shares && *placement.shares < placed.graph.inputs().size())
    notes.push_back("in the buffer of " + placed.graph.inputs()[*placement.shares].name);
  if (placement.remote) notes.emplace_back("from another device");
}

Sketch::Box operand_box(const Placed& placed, ValueId id) {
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

Sketch::Box node_box(const Placed& placed, std::size_t index) {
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

void HeatMap::cover(std::int64_t elements) {
  if (!shape.empty()) shape[0] = std::max(shape[0], elements / (element_count(shape) / shape[0]));
  const std::int64_t columns = columns_of(shape);
  const std::int64_t rows = element_count(shape) / columns;
  while (cells_for(columns, cell_columns) > most_cells) cell_columns *= 2;
  while (cells_for(rows, cell_rows) > (columns == 1 ? most_cells_of_a_vector : most_cells)) {
    cell_rows *= 2;
    std::vector<std::string> halved;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (i % 2 == 0) halved.push_back(cells[i]);
      raise_row(halved.back(), cells[i]);
    }
    cells = std::move(halved);
  }
  cells.resize(cells_for(rows, cell_rows),
               std::string(cells_for(columns, cell_columns), unmeasured));
}

void merge_maps(std::vector<HeatMap>& maps, const std::vector<HeatMap>& others) {
  for (const HeatMap& other : others) {
    const auto map = std::ranges::find(maps, other.output, &HeatMap::output);
    if (map == maps.end()) {
      maps.push_back(other);
      continue;
    }
    map->cover(element_count(other.shape));
    for (std::int64_t i = 0; i < std::ssize(other.cells); ++i)
      raise_row(map->cells[i * other.cell_rows / map->cell_rows], other.cells[i]);
  }
}

HeatMap heat_map(std::size_t output, const Ranges& want, const Tensor& got,
                 std::int64_t first_row) {
  const std::vector<double> values = got.values();
  const std::int64_t count = std::ssize(values);
  const std::int64_t before = want.shape.empty() ? 0 : first_row * (count / want.shape[0]);
  HeatMap map{output, want.shape};
  map.cover(before + count);
  const std::int64_t columns = columns_of(map.shape);
  const std::int64_t size = size_of(want.dtype);
  const int shift = std::countr_zero(static_cast<std::uint64_t>(map.cell_columns));
  for (std::int64_t first = 0; first < count; first += columns) {
    std::string& row = map.cells[(before + first) / columns / map.cell_rows];
    for (std::int64_t i = first; i < first + columns; ++i) {
      const bool accepted = want.elements[i].accepts(values[i]);
      // In one byte, and in an integer, the poison is also an ordinary value.
      const bool poisoned = std::isnan(values[i]) && size > 1 &&
                            is_output_poison(want.dtype, &got.storage()[i * size]);
      char& cell = row[(i - first) >> shift];
      cell = std::max(
          cell, poisoned ? HeatMap::unwritten : level_of(want.elements[i], values[i], accepted));
    }
  }
  return map;
}

Sketch sketch_of(const Trial& trial) { return sketch_of(place(trial, trial.graph), std::nullopt); }

Sketch sketch_of(const Placed& placed, std::optional<std::size_t> wrong) {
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
