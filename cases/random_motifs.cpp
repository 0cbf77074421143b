#include "cases/random_motifs.hpp"

#include <algorithm>
#include <set>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"

namespace opdiff {
namespace {

/// How much likelier an op is if a scenario has it, as those are the ops of real networks.
constexpr int common_weight = 6;
constexpr std::int64_t longest_kept = 40;

std::optional<Graph> graph_at(const CaseData& data, const Shapes& shapes, DType dtype) {
  try {
    return data.graph(shapes, dtype);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// A case for `op`, with the shapes that it accepts among those that ops commonly take.
CaseData guessed_case(const Op& op) {
  Cases one;
  CaseData data = one.add(op.name).data();
  for (const Shape& first : std::vector<Shape>{{33}, {5, 17}, {3, 5, 9}, {2, 3, 6, 7}}) {
    const std::int64_t last = first.back();
    for (const Shape& others : std::vector<Shape>{first, {last}, {last, 4}, {}}) {
      Shapes shapes(std::max<std::size_t>(data.least_inputs, 1), others);
      shapes[0] = first;
      if (op.indexes && shapes.size() > 1) data.pins[1].dtype = [](DType) { return DType::i32; };
      if (graph_at(data, shapes, DType::f32)) data.shapes.push_back(shapes);
    }
  }
  return data;
}

/// The lengths of the example's axes, each replaced by the same length wherever it occurs.
Shapes substituted(Shapes shapes, const std::optional<std::size_t>& joint, const Site& site,
                   Random& random) {
  std::map<std::int64_t, std::int64_t> lengths{{1, 1}};
  const Shape example = joint ? shapes[*joint] : Shape{-1};
  for (std::size_t axis = joint ? example.size() : 0; axis-- > 0;)
    lengths.emplace(example[axis], site.anchor->shape[axis]);
  for (Shape& shape : shapes) {
    if (shape == example) {
      shape = site.anchor->shape;
      continue;
    }
    for (std::int64_t& length : shape) {
      const bool keep =
          length == 0 ? site.may_be_empty : length <= longest_kept && random.below(2) == 0;
      length = lengths.emplace(length, keep ? length : random.pick(site.sizes)).first->second;
    }
  }
  return shapes;
}

/// `shape`, or a scalar, a row, a bias for each channel, or some other broadcast operand.
Shape broadcast_operand(Shape shape, Random& random) {
  const std::int64_t kind = random.below(10);
  if (kind < 5 || shape.empty()) return shape;
  if (kind == 5) return {};
  if (kind == 6) return {shape.back()};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (kind == 7 ? axis != 1 : random.below(2) == 0) shape[axis] = 1;
  }
  return shape;
}

Attributes varied(const Motif& motif, const Node& node, std::int64_t rank, Random& random) {
  const auto& entries = node.attributes.entries();
  const auto& [name, now] = *std::next(entries.begin(), random.below(entries.size()));
  if (name.ends_with("axis") && rank > 0) return node.attributes.with(name, random.below(rank));
  if (name.ends_with("axes")) {
    Shape axes;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      if (random.below(2) == 0) axes.push_back(axis);
    }
    return node.attributes.with(name, axes);
  }
  if (const auto* list = std::get_if<Shape>(&now);
      list != nullptr && !list->empty() && random.below(3) != 0) {
    Shape changed = *list;
    if (random.below(2) == 0) return node.attributes.with(name, random.shuffled(changed));
    std::int64_t& entry = changed[random.below(changed.size())];
    entry += entry > 1 && random.below(2) == 0 ? -1 : 1;
    return node.attributes.with(name, changed);
  }
  return node.attributes.with(name, random.pick(motif.attributes).entries().at(name));
}

/// Changes one attribute of the graph's only node, if the op takes that.
void vary(const Motif& motif, Graph& graph, Random& random) {
  const Node& node = graph.nodes()[0];
  if (graph.nodes().size() > 1 || node.op != motif.op || node.attributes.entries().empty()) return;
  const Values inputs = sources_of(graph);
  const Attributes attributes = varied(motif, node, inputs[node.inputs[0]].rank(), random);
  try {
    graph = Graph(inputs, call_all(node.name(), picked(inputs, node.inputs), attributes));
  } catch (const Error&) {
    return;
  }
}

bool takes_any_value(const CaseData& data, const Shapes& shapes, std::size_t operand) {
  const Pin& pin = data.pin_of(operand);
  return data.dtype_of(operand, DType::f32) == DType::boolean || !pin.fill ||
         pin.fill(shapes).name() == Fill::normal.name();
}

Fill fill_of(const CaseData& data, const Shapes& shapes, std::size_t operand, Random& random) {
  if (const Pin& pin = data.pin_of(operand); pin.fill) return pin.fill(shapes);
  const Fill& other = data.fills[random.below(data.fills.size())];
  return other.is_special() || random.below(2) == 0 ? data.fills[0] : other;
}

/// A case's indices may count from the back. They are kept if they lie within the axis.
void keep_indices_in_range(Piece& piece, Random& random) {
  for (const Node& node : piece.graph.nodes()) {
    const std::optional<std::int64_t> limit = index_limit(piece.graph, node);
    if (!limit || node.inputs[1] >= piece.fills.size()) continue;
    Fill& fill = piece.fills[node.inputs[1]];
    const bool in_range = *limit > 0 && fill.name() == Fill::integers(-*limit, *limit - 1).name();
    if (!in_range || random.below(2) == 0)
      fill = Fill::integers(0, std::max<std::int64_t>(*limit - 1, 0));
    piece.takes_any_value[node.inputs[1]] = false;
  }
}

bool has_caseless_gradient(const Motif& motif, const std::map<std::string, Family>& families) {
  const Graph forward = motif.data.graph(motif.data.shapes[0], motif.data.dtypes[0]);
  if (!motif.op->gradient || !is_float(forward.type(0).dtype)) return false;
  const Graph both = with_gradients(forward, {0});
  return std::ranges::any_of(both.nodes(),
                             [&](const Node& n) { return !families.contains(n.name()); });
}

}  // namespace

Motifs::Motifs(const Cases& cases) {
  std::set<std::string> common;
  std::set<std::string> with_products;
  const auto add = [&](CaseData data) {
    data.shapes = joined(data.shapes, data.sampled);
    if (data.shapes.empty() || !data.crossed) return;
    for (Shapes& shapes : data.shapes) shapes = data.padded(shapes);
    const std::optional<Graph> graph = graph_at(data, data.shapes[0], data.dtypes[0]);
    if (!graph) return;
    if (uses_op(*graph, "matmul")) with_products.insert(data.name);
    Motif& motif = families[data.name].emplace_back(Motif{data});
    if (graph->nodes().size() == 1) {
      motif.op = graph->nodes()[0].op;
      motif.attributes = {graph->nodes()[0].attributes};
      return;
    }
    for (const Node& node : graph->nodes()) common.insert(node.name());
  };
  for (const Case& one : cases.all()) add(one.data());
  for (const auto& [name, op] : all_ops()) {
    if (!families.contains(name) && name != oracle_note) add(guessed_case(op));
  }
  for (auto& [name, family] : families) {
    const Family siblings = family;
    for (Motif& motif : family) {
      for (const Motif& other : siblings) {
        if (other.op == motif.op && other.op != nullptr)
          motif.attributes.push_back(other.attributes[0]);
      }
    }
    const Op* op = family[0].op;
    const int weight = common.contains(name) ? common_weight : 1;
    all.insert(all.end(), (weight + 1) / 2, &family);
    if (op == nullptr) continue;
    if (op->kind == Op::Kind::elementwise) elementwise.insert(elementwise.end(), weight, &family);
    if (with_products.contains(name)) products.insert(products.end(), weight, &family);
    if (has_caseless_gradient(family[0], families)) with_backward.push_back(&family);
  }
}

std::optional<Piece> fit(const Motif& motif, const Site& site, Random& random) {
  const CaseData& data = motif.data;
  const bool elementwise = motif.op != nullptr && motif.op->kind == Op::Kind::elementwise;
  const auto takes = [&](DType dtype) { return std::ranges::count(data.dtypes, dtype) > 0; };
  DType dtype = takes(site.dtype) ? site.dtype : random.pick(data.dtypes);
  Shapes shapes = random.pick(data.shapes);
  Piece piece;
  if (site.anchor) {
    const std::size_t joint = random.below(3) == 0 ? random.below(shapes.size()) : 0;
    if (takes(site.anchor->dtype)) dtype = site.anchor->dtype;
    if (data.dtype_of(joint, dtype) != site.anchor->dtype) return std::nullopt;
    ShapeList suitable = data.shapes;
    std::erase_if(suitable, [&](const Shapes& other) {
      return joint >= other.size() ||
             (!elementwise && other[joint].size() != site.anchor->shape.size());
    });
    if (suitable.empty()) return std::nullopt;
    shapes = random.pick(suitable);
    piece.joint = joint;
  }
  if (site.anchor && elementwise) {
    for (Shape& shape : shapes) shape = broadcast_operand(site.anchor->shape, random);
    shapes[*piece.joint] = site.anchor->shape;
  } else if (site.anchor || random.below(4) != 0) {
    shapes = substituted(shapes, piece.joint, site, random);
  }
  const auto unwanted = [&](const Shape& shape) {
    return element_count(shape) > 1 << 16 || (!site.may_be_empty && element_count(shape) == 0);
  };
  if (std::ranges::any_of(shapes, unwanted)) return std::nullopt;
  std::optional<Graph> graph = graph_at(data, shapes, dtype);
  if (!graph) return std::nullopt;
  for (std::int64_t changes = random.below(3); changes > 0; --changes) vary(motif, *graph, random);
  piece.graph = *graph;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    piece.fills.push_back(fill_of(data, shapes, i, random));
    piece.takes_any_value.push_back(takes_any_value(data, shapes, i));
  }
  keep_indices_in_range(piece, random);
  if (piece.joint && !piece.takes_any_value[*piece.joint]) return std::nullopt;
  return piece;
}

}  // namespace opdiff
