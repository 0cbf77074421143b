#include "io/onnx/scope.hpp"

#include "oracle/oracle.hpp"
#include "tensor/text.hpp"

namespace opdiff::onnx_import {
namespace {

/// Enough for shapes, axes and positions. Work on weights stays for the backends to do.
constexpr std::int64_t max_folded = 1 << 12;

Tensor right_values(const Ranges& ranges) {
  std::vector<double> values;
  for (const Range& range : ranges.elements) values.push_back(range.value);
  return {ranges.dtype, ranges.shape, values};
}

/// The elements of a value that depends on no input, if every honest backend gives just those.
std::optional<Tensor> folded(const Value& value) {
  const auto small = [](const Type& type) { return element_count(type.shape) <= max_folded; };
  if (!small(value.type())) return std::nullopt;
  const Graph graph({}, {value});
  if (!std::ranges::all_of(graph.types(), small)) return std::nullopt;
  const Ranges ranges = evaluate(graph, std::vector<Ranges>{}, {}, Sums::proven)[0];
  if (!std::ranges::all_of(ranges.elements, &Range::is_point)) return std::nullopt;
  return right_values(ranges);
}

void check_size(const Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= std::max(static_cast<double>(size), 1.0);
  require(count <= max_elements, "the shape {} is over the limit of {} elements", to_string(shape),
          max_elements);
}

}  // namespace

void Scope::insert(const std::string& name, Entry entry) {
  check_size(entry.value.shape());
  require(entries_.emplace(name, std::move(entry)).second, "two values are named '{}'", name);
}

void Scope::add_input(const std::string& name, const Type& type, std::optional<Tensor> given) {
  inputs_.push_back(input(name, type.dtype, type.shape));
  insert(name, {inputs_.back(), false, std::move(given)});
}

void Scope::add_constant(const std::string& name, const Tensor& tensor) {
  insert(name, {constant(tensor), true, tensor});
}

void Scope::add(const std::string& name, const Value& value, bool fixed) {
  check_size(value.shape());
  if (const std::optional<Tensor> tensor = fixed ? folded(value) : std::nullopt)
    return add_constant(name, *tensor);
  insert(name, {value, fixed});
}

Tensor Scope::elements(const std::string& name) const {
  if (stored(name)) return *stored(name);
  const Graph graph(inputs_, {at(name)});
  std::vector<Ranges> given(inputs_.size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId id : node.inputs) {
      if (id >= given.size() || !given[id].elements.empty()) continue;
      const std::string& source = graph.inputs()[id].name;
      require(outer_ != nullptr || stored(source).has_value(),
              "it must know the elements of '{0}', so give them with --input {0}=FILE", source);
      given[id] = exactly(outer_ != nullptr ? outer_->elements(source) : *stored(source));
    }
  }
  return right_values(evaluate(graph, std::move(given), {}, Sums::quick)[0]);
}

}  // namespace opdiff::onnx_import
