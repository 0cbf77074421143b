// What a kernel is tried on, where its author has not said.

#include "api/kernel_data.hpp"
#include "graph/rebuild.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::optional<Graph> graph_at(const CaseData& data, const Shapes& shapes) {
  try {
    return data.graph(shapes, data.dtypes[0]);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A product of two tall matrices, for one, is far larger than they are.
constexpr std::int64_t most_elements = 1 << 22;

/// The catalogue's main case of the kernel's one op, or else of its name. Null if there is none.
const CaseData* model_of(const CaseData& data) {
  const std::optional<Graph> probe =
      graph_at(data, data.shapes.empty() ? Shapes{{16, 16}} : data.shapes[0]);
  const std::string& name =
      probe && probe->nodes().size() == 1 ? probe->nodes()[0].name() : data.name;
  for (const Case& one : catalogue().all()) {
    const CaseData& model = one.data();
    if (model.name == name && model.label.empty() && !model.shapes.empty()) return &model;
  }
  return nullptr;
}

/// Many kernels are written for one rank, so all have the ranks of the first.
ShapeList suited(const CaseData& data, ShapeList list) {
  for (Shapes& shapes : list) shapes.resize(data.least_inputs, Shape(shapes.back()));
  const Shapes first = list[0];
  std::erase_if(list, [&](const Shapes& shapes) {
    if (!std::ranges::equal(shapes, first, {}, &Shape::size, &Shape::size)) return true;
    const std::optional<Graph> graph = graph_at(data, shapes);
    return !graph || !fits_in(*graph, most_elements, most_elements);
  });
  if (list.empty() || list[0] != first) return {};
  // An id is shorter without the shapes that only repeat the one before.
  for (Shapes& shapes : list) {
    while (shapes.size() > 1 && shapes.back() == shapes[shapes.size() - 2]) shapes.pop_back();
  }
  return list;
}

ShapeList shapes_for(const CaseData& data, const CaseData* model) {
  ShapeList list;
  const bool takes_matrices =
      model == nullptr || (model->shapes[0].size() == 1 && model->shapes[0][0].size() <= 2);
  if (takes_matrices)
    list = suited(data, joined(row_shapes(), each({{5, 16}, {4, 64}, {3, 256}, {1, 1027}})));
  if (list.empty() && model != nullptr) list = suited(data, joined(model->shapes, model->sampled));
  if (!list.empty()) return list;
  try {
    data.graph({{8, 33}}, data.dtypes[0]);
  } catch (const Error& error) {
    throw Error(fmt::format(
        "the kernel '{}' needs shapes(), since its graph does not take matrices of one shape: {}",
        data.name, error.what()));
  }
  throw Error(fmt::format("the kernel '{}' needs shapes()", data.name));
}

}  // namespace

CaseData completed_case(const KernelData& kernel) {
  CaseData data = kernel.what.data();
  const CaseData* model = model_of(data);
  if (!kernel.has_own_fills) data.fills = model != nullptr ? model->fills : summands();
  if (model != nullptr) {
    for (const auto& [input, pin] : model->pins) {
      Pin& own = data.pins[input];
      if (!own.fill) own.fill = pin.fill;
      if (!own.dtype) own.dtype = pin.dtype;
    }
  }
  if (data.shapes.empty()) data.shapes = shapes_for(data, model);
  return data;
}

}  // namespace opdiff
