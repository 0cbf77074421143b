#include "trial/recipe.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "graph/op.hpp"
#include "tensor/number.hpp"

namespace opdiff {
namespace {

std::string tensor_name(const Graph& graph, std::size_t index) {
  if (index < graph.inputs().size()) return graph.inputs()[index].name;
  return graph.outputs().size() == 1 ? "out" : fmt::format("out{}", index - graph.inputs().size());
}

/// With `Recipe::every`, tensors of one shape get one layout: some libraries take no other.
bool apply_view(const Recipe& recipe, Trial& trial) {
  const std::uint64_t key = random_key(~trial.seed, trial.id.text());
  bool applied = false;
  for (std::size_t i = 0; i < trial.inputs.size() + trial.outputs.size(); ++i) {
    const bool is_input = i < trial.inputs.size();
    if (recipe.viewed != Recipe::every && static_cast<std::size_t>(recipe.viewed) != i) continue;
    if (is_input ? trial.graph.inputs()[i].constant.has_value() : !recipe.view->writable) continue;
    Layout& layout = (is_input ? trial.inputs[i] : trial.outputs[i - trial.inputs.size()]).layout;
    Random random(recipe.view->name == "unit_strides" ? random_bits(key, i) : key);
    if (const auto view = recipe.view->make(layout.shape, random)) {
      layout = *view;
      // No pointer could say where a tensor starts in the middle of a byte.
      const Graph& graph = trial.graph;
      if (is_packed(graph.type(is_input ? i : graph.outputs()[i - trial.inputs.size()]).dtype))
        layout.offset += layout.offset % 2;
      applied = true;
    }
  }
  trial.view = recipe.view->name;
  return applied;
}

bool apply_in_place(const Recipe& recipe, Trial& trial) {
  const Graph& graph = trial.graph;
  if (graph.nodes().size() != 1) return false;
  const Node& node = graph.nodes()[0];
  std::vector<std::size_t> operands = node.op->in_place;
  if (node.op->kind == Op::Kind::elementwise) {
    operands = {static_cast<std::size_t>(std::max(recipe.overwrites, 0))};
  } else if (recipe.overwrites > 0) {
    return false;
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] >= node.inputs.size()) return false;
    const ValueId input = node.inputs[operands[i]];
    if (graph.inputs()[input].constant || graph.type(input) != graph.type(graph.outputs()[i]))
      return false;
    trial.outputs[i] = {trial.inputs[input].layout, input};
  }
  return !operands.empty();
}

bool apply_same_operand(const CaseData& data, Trial& trial) {
  const Graph& graph = trial.graph;
  if (graph.inputs().size() < 2 || graph.type(0) != graph.type(1) || graph.inputs()[1].constant ||
      data.pin_of(0).fill || data.pin_of(1).fill) {
    return false;
  }
  trial.inputs[1] = {trial.inputs[0].layout, 0};
  return true;
}

/// The next shapes in the case's list that have the same ranks and are not far larger.
Shapes nearest_shapes(const CaseData& data, const Shapes& shapes) {
  ShapeList list = data.shapes;
  std::ranges::rotate(list, std::ranges::find(list, shapes));
  const auto near = [&](const Shape& a, const Shape& b) {
    return a.size() == b.size() && (data.every_size || element_count(a) <= 4 * element_count(b));
  };
  for (const Shapes& other : list) {
    if (other != shapes && std::ranges::equal(other, shapes, near)) return other;
  }
  return shapes;
}

std::vector<std::string> tags_of(const Recipe& recipe, const Trial& trial) {
  const std::vector<std::pair<const char*, bool>> all{
      {"grad", recipe.gradient},
      {"view", recipe.view != nullptr},
      {"device", recipe.remote != Recipe::Remote::none},
      {"repeat", trial.runs > 1 || trial.twin},
      {"inplace", recipe.in_place},
      {"alias", recipe.same_operand},
      {"threads", recipe.threads > 0},
      {"special", recipe.fill.is_special()},
      {"graph", trial.graph.nodes().size() > 1}};
  std::vector<std::string> tags;
  for (const auto& [tag, has] : all) {
    if (has) tags.emplace_back(tag);
  }
  return tags;
}

Attributes::Map attributes_of(const CaseData& data) {
  const ShapeList& shapes = data.shapes.empty() ? data.sampled : data.shapes;
  if (shapes.empty()) return {};
  return data.graph(shapes[0], data.dtypes[0]).nodes().at(0).attributes.entries();
}

}  // namespace

const CaseData* nearest_sibling(const Cases& cases, std::size_t index) {
  const CaseData& data = cases.all().at(index).data();
  const CaseData* nearest = nullptr;
  std::int64_t least = INT64_MAX;
  for (std::size_t i = 0; i < index; ++i) {
    const CaseData& other = cases.all()[i].data();
    if (other.name != data.name) continue;
    const Attributes::Map theirs = attributes_of(other);
    std::int64_t distance = std::ranges::count_if(attributes_of(data), [&](const auto& entry) {
      return theirs.contains(entry.first) && theirs.at(entry.first) != entry.second;
    });
    if (distance == 0) distance = INT64_MAX;
    if (distance > least) continue;
    least = distance;
    nearest = &other;
  }
  return nearest;
}

const Graph* TrialMaker::graph(const Recipe& recipe) {
  const auto [entry, is_new] =
      graphs_.try_emplace({recipe.shapes, recipe.dtype, recipe.gradient, recipe.wanted});
  std::optional<Graph>& graph = entry->second;
  if (is_new && !recipe.gradient) {
    graph = data_.graph(recipe.shapes, recipe.dtype);
  } else if (is_new) {
    const Graph& forward = *this->graph({recipe.shapes, recipe.dtype});
    const auto computable = [&](ValueId id) { return is_arithmetic_float(forward.type(id).dtype); };
    std::vector<ValueId> wanted;
    for (ValueId id = 0; id < forward.inputs().size(); ++id) {
      const bool asked =
          recipe.wanted == Recipe::every || static_cast<ValueId>(recipe.wanted) == id;
      if (asked && computable(id) && !forward.inputs()[id].constant) wanted.push_back(id);
    }
    if (!wanted.empty() && std::ranges::any_of(forward.outputs(), computable)) {
      graph = with_gradients(forward, wanted);
    }
  }
  return graph ? &*graph : nullptr;
}

TrialId TrialMaker::id_of(const Recipe& recipe, const Graph& graph) const {
  std::vector<std::string> parts;
  const auto add = [&](bool has, std::string text) {
    if (has) parts.push_back(std::move(text));
  };
  const auto one = [&](int index, const char* joint) {
    return index == Recipe::every ? "" : tensor_name(graph, index) + joint;
  };
  add(recipe.gradient, one(recipe.wanted, "=") + "grad");
  if (recipe.view != nullptr) parts.push_back(one(recipe.viewed, "=") + recipe.view->name);
  add(recipe.in_place, one(recipe.overwrites, "=") + "inplace");
  add(recipe.same_operand, "alias");
  add(recipe.remote != Recipe::Remote::none,
      recipe.remote == Recipe::Remote::inputs ? "device" : "upstream=device");
  add(recipe.repeat, "repeat");
  add(recipe.threads > 0, fmt::format("threads{}", recipe.threads));
  add(recipe.twin != Recipe::Twin::none,
      std::array{"", "layout_twin", "dtype_twin", "attribute_twin",
                 "size_twin"}[static_cast<std::size_t>(recipe.twin)]);
  add(parts.empty(), "dense");
  if (!data_.label.empty()) parts.insert(parts.begin(), data_.label);
  std::vector<std::string> shapes;
  for (const Shape& shape : recipe.shapes) shapes.push_back(to_string(shape));
  return {data_.name, recipe.dtype, fmt::to_string(fmt::join(shapes, ",")), recipe.fill.name(),
          fmt::to_string(fmt::join(parts, "+"))};
}

bool TrialMaker::add_twin(const Recipe& recipe, Trial& trial) {
  Recipe other = recipe;
  other.twin = Recipe::Twin::none;
  std::optional<Trial> twin;
  if (recipe.twin == Recipe::Twin::layout) {
    // With every tensor transposed alike, an elementwise op's dense kernel would still be right.
    other.view = &view_kind("transposed");
    other.viewed = 0;
    twin = make(other);
  } else if (recipe.twin == Recipe::Twin::dtype && data_.dtypes.size() > 1) {
    // Integers and floats seldom share kernels, or a cache.
    for (const DType dtype : data_.dtypes) {
      if (is_float(dtype) == is_float(recipe.dtype)) other.dtype = dtype;
    }
    if (other.dtype != recipe.dtype) twin = make(other);
  } else if (recipe.twin == Recipe::Twin::size) {
    other.shapes = nearest_shapes(data_, recipe.shapes);
    if (other.shapes != recipe.shapes) twin = make(other);
  } else if (recipe.twin == Recipe::Twin::attribute && sibling_ != nullptr &&
             sibling_->least_inputs == data_.least_inputs) {
    try {
      twin = TrialMaker(*sibling_, nullptr, seed_).make(other);
    } catch (const Error&) {
      return false;  // the sibling's attributes do not suit these shapes
    }
  }
  if (twin) trial.twin = std::make_shared<Trial>(std::move(*twin));
  return twin.has_value();
}

std::optional<Trial> TrialMaker::make(const Recipe& recipe) {
  const Graph* made = graph(recipe);
  if (made == nullptr) return std::nullopt;
  const int tensors = static_cast<int>(made->inputs().size() + made->outputs().size());
  if (std::max(recipe.viewed, recipe.overwrites) >= tensors) return std::nullopt;
  Trial trial = plain_trial(id_of(recipe, *made), *made, recipe.fill, seed_);
  trial.omits_gradients = recipe.gradient && recipe.wanted != Recipe::every;
  const Shapes shapes = data_.padded(recipe.shapes);
  for (ValueId id = 0; id < trial.inputs.size(); ++id) {
    const bool upstream = id >= shapes.size();
    if (upstream) trial.fills[id] = Fill::normal;
    if (!upstream && data_.pin_of(id).fill) trial.fills[id] = data_.pin_of(id).fill(shapes);
    trial.inputs[id].remote =
        !made->inputs()[id].constant &&
        recipe.remote == (upstream ? Recipe::Remote::upstream : Recipe::Remote::inputs);
  }
  trial.runs = recipe.repeat ? 3 : std::max(data_.runs, recipe.least_runs);
  trial.threads = recipe.threads;
  trial.twin_is_resized = recipe.twin == Recipe::Twin::size;
  if ((recipe.view != nullptr && !apply_view(recipe, trial)) ||
      (recipe.in_place && !apply_in_place(recipe, trial)) ||
      (recipe.same_operand && !apply_same_operand(data_, trial)) ||
      (recipe.twin != Recipe::Twin::none && !add_twin(recipe, trial))) {
    return std::nullopt;
  }
  trial.tags = tags_of(recipe, trial);
  return trial;
}

}  // namespace opdiff
