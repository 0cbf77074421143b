#include "graph/cuts.hpp"

#include <numeric>

#include "graph/expression.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Sorts the axes of all values into sets that can only be cut together.
class Links {
 public:
  static constexpr std::size_t never = 0;  ///< in the set of those that cannot be cut

  explicit Links(const Graph& graph) { add(graph); }

  const std::vector<const Shape*>& shapes() const { return shapes_; }

  std::size_t set_of(std::size_t value, std::int64_t axis) { return root(id(value, axis)); }

 private:
  static std::size_t id(std::size_t value, std::int64_t axis) {
    return 1 + (value * max_rank) + axis;
  }

  std::size_t root(std::size_t x) {
    while (parents_[x] != x) x = parents_[x] = parents_[parents_[x]];
    return x;
  }

  void join(std::size_t a, std::size_t b) {
    a = root(a);
    b = root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  std::int64_t rank(std::size_t value) const { return std::ssize(*shapes_[value]); }
  void forbid(std::size_t value, std::int64_t axis) { join(id(value, axis), never); }

  void link(std::size_t x, std::int64_t axis, std::size_t y, std::int64_t other) {
    if ((*shapes_[x])[axis] > 1 && (*shapes_[y])[other] > 1) join(id(x, axis), id(y, other));
  }

  /// Links `count` axes in a row.
  void link(std::size_t x, std::int64_t axis, std::size_t y, std::int64_t other,
            std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) link(x, axis + i, y, other + i);
  }

  void link_broadcast(std::size_t x, std::size_t y) { link(x, 0, y, rank(y) - rank(x), rank(x)); }

  /// Two axes cut the elements alike if those before them hold as many.
  void link_reshape(std::size_t x, std::size_t y) {
    const auto before = [&](std::size_t value, std::int64_t axis) {
      const Shape& shape = *shapes_[value];
      return shape[axis] > 1 ? element_count(sizes_of(shape, 0, axis)) : 0;
    };
    for (const auto& [from, to] : {std::pair{x, y}, {y, x}}) {
      for (std::int64_t axis = 0; axis < rank(from); ++axis) {
        std::int64_t other = 0;
        while (other < rank(to) && before(to, other) != before(from, axis)) ++other;
        other < rank(to) ? link(from, axis, to, other) : forbid(from, axis);
      }
    }
  }

  void link_reduction(const Shape& axes, std::size_t x, std::size_t y) {
    for (std::int64_t axis = 0, other = 0; axis < rank(x); ++axis) {
      contains(axes, axis) ? forbid(x, axis) : link(x, axis, y, other);
      if (!contains(axes, axis) || rank(x) == rank(y)) ++other;
    }
  }

  void link_product(std::size_t a, std::size_t b, std::size_t y) {
    link(a, 0, y, rank(y) - rank(a), rank(a) - 1);
    link(b, 0, y, rank(y) - rank(b), rank(b) - 2);
    link(b, rank(b) - 1, y, rank(y) - 1);
    forbid(a, rank(a) - 1);
    forbid(b, rank(b) - 2);
  }

  /// `picked` is `x` with the axes of `indices` in place of `axis`.
  void link_gather(std::size_t x, std::int64_t axis, std::size_t indices, std::size_t picked) {
    link(x, 0, picked, 0, axis);
    link(indices, 0, picked, axis, rank(indices));
    link(x, axis + 1, picked, axis + rank(indices), rank(x) - axis - 1);
    forbid(x, axis);
  }

  void link_primitive(const Node& node, const std::vector<std::size_t>& in, std::size_t y) {
    const std::string& name = node.name();
    const Attributes& a = node.attributes;
    if (node.op->kind == Op::Kind::elementwise || name == "broadcast") {
      for (const std::size_t x : in) link_broadcast(x, y);
    } else if (node.op->kind == Op::Kind::reduction) {
      link_reduction(a.integers("axes"), in[0], y);
    } else if (name == "reshape") {
      link_reshape(in[0], y);
    } else if (name == "transpose") {
      for (std::int64_t axis = 0; axis < rank(y); ++axis)
        link(in[0], a.integers("order")[axis], y, axis);
    } else if (name == "matmul") {
      link_product(in[0], in[1], y);
    } else if (name == "gather") {
      link_gather(in[0], a.integer("axis"), in[1], y);
    } else if (name == "scatter_add") {
      link_broadcast(in[0], y);
      link_gather(y, a.integer("axis"), in[1], in[2]);
      for (std::int64_t axis = 0; axis < rank(in[1]); ++axis) forbid(in[1], axis);
    } else if (name == "cumsum" || name == "cumprod" || name == "order") {
      link_broadcast(in[0], y);
      forbid(y, a.integer("axis"));
    } else {
      for (std::size_t i = 0; i <= in.size(); ++i) {
        const std::size_t x = i < in.size() ? in[i] : y;
        for (std::int64_t axis = 0; axis < rank(x); ++axis) forbid(x, axis);
      }
    }
  }

  /// Gives the number of its first value.
  std::size_t add(const Graph& graph) {
    const std::size_t first = shapes_.size();
    for (const Type& type : graph.types()) shapes_.push_back(&type.shape);
    while (parents_.size() < id(shapes_.size(), 0)) parents_.push_back(parents_.size());
    for (const Node& node : graph.nodes()) {
      std::vector<std::size_t> in = node.inputs;
      for (std::size_t& x : in) x += first;
      if (!node.definition) {
        link_primitive(node, in, first + node.outputs[0]);
        continue;
      }
      const std::size_t inner = add(*node.definition);
      for (std::size_t i = 0; i < in.size(); ++i) link_broadcast(in[i], inner + i);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        link_broadcast(inner + node.definition->outputs()[i], first + node.outputs[i]);
    }
    return first;
  }

  std::vector<const Shape*> shapes_;
  std::vector<std::size_t> parents_;
};

}  // namespace

Footprint footprint_of(const Graph& graph) {
  const auto elements = [](const Type& type) {
    return static_cast<double>(element_count(type.shape));
  };
  Footprint footprint;
  for (ValueId id = 0; id < graph.inputs().size(); ++id)
    footprint.elements += elements(graph.type(id));
  for (const Node& node : graph.nodes()) {
    Footprint own = node.definition ? footprint_of(*node.definition) : Footprint{};
    for (const ValueId id : node.outputs) own.elements += elements(graph.type(id));
    if (!node.definition && node.op->kind != Op::Kind::movement && node.name() != "cast")
      own.largest = own.elements;
    footprint = {footprint.elements + own.elements, std::max(footprint.largest, own.largest)};
  }
  for (const ValueId id : graph.outputs())
    footprint.largest = std::max(footprint.largest, elements(graph.type(id)));
  return footprint;
}

std::vector<GraphCut> GraphCut::all_of(const Graph& graph) {
  Links links(graph);
  std::vector<GraphCut> cuts;
  const auto is_empty = [](const Shape* shape) { return contains(*shape, 0); };
  if (graph.outputs().empty() || std::ranges::any_of(links.shapes(), is_empty)) return cuts;
  const ValueId output = graph.outputs()[0];
  for (std::int64_t along = 0; along < std::ssize(graph.type(output).shape); ++along) {
    const std::size_t set = links.set_of(output, along);
    GraphCut cut;
    cut.graph_ = graph;
    bool is_valid = set != Links::never;
    for (const Shape* shape : links.shapes()) {
      std::int8_t& found = cut.axes_.emplace_back(-1);
      for (std::int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
        if (links.set_of(cut.axes_.size() - 1, axis) != set) continue;
        is_valid = is_valid && found < 0;
        found = static_cast<std::int8_t>(axis);
        cut.length_ = std::gcd(cut.length_, (*shape)[axis]);
      }
      (found < 0 ? cut.whole_elements_ : cut.cut_elements_) +=
          static_cast<double>(element_count(*shape));
    }
    const auto is_cut = [&](ValueId id) { return cut.axis_of(id) >= 0; };
    // A balance is built from the attributes, which speak of the whole of the first operand.
    for (const Node& node : graph.nodes()) {
      if (node.op->balance && is_cut(node.outputs[0]) && !is_cut(node.inputs[0])) is_valid = false;
    }
    if (is_valid && cut.length_ > 1 && std::ranges::all_of(graph.outputs(), is_cut))
      cuts.push_back(std::move(cut));
  }
  return cuts;
}

double GraphCut::elements(std::int64_t count) const {
  return whole_elements_ +
         (cut_elements_ * static_cast<double>(count) / static_cast<double>(length_));
}

Graph GraphCut::part(std::int64_t first, std::int64_t count) const {
  std::size_t next = 0;
  return part_of(graph_, next, first, count);
}

Graph GraphCut::part_of(const Graph& graph, std::size_t& next, std::int64_t first,
                        std::int64_t count) const {
  const std::int8_t* axes = axes_.data() + next;
  next += graph.types().size();
  const auto type_of = [&](ValueId id) {
    Type type = graph.type(id);
    if (axes[id] >= 0) type.shape[axes[id]] = type.shape[axes[id]] / length_ * count;
    return type;
  };
  Values inputs;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    Graph::Input input = graph.inputs()[id];
    const Type type = type_of(id);
    if (input.constant && axes[id] >= 0) {
      Shape origin(type.shape.size());
      origin[axes[id]] = type.shape[axes[id]] / count * first;
      input.constant = window_in(*input.constant, origin, type.shape);
    }
    inputs.push_back(input_like(input, type));
  }
  const Values values = replay(graph, inputs, [&](const Node& node, const Values& operands) {
    const auto made = std::make_shared<Expression>();
    made->op = node.op;
    made->operands = operands;
    made->attributes = node.attributes;
    Values results;
    for (const ValueId id : node.outputs) {
      results.emplace_back(made, made->types.size());
      made->types.push_back(type_of(id));
    }
    if (node.definition) {
      made->definition = std::make_shared<Graph>(part_of(*node.definition, next, first, count));
    } else if (node.attributes.entries().contains("shape")) {
      made->attributes = node.attributes.with("shape", made->types[0].shape);
    }
    return results;
  });
  return {inputs, picked(values, graph.outputs())};
}

}  // namespace opdiff
