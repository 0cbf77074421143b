#include "graph/op.hpp"

#include <algorithm>

#include "graph/expression.hpp"
#include "graph/idioms.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/ops.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

void check_operand_count(const Op& op, std::size_t count) {
  const std::size_t named = op.operands.size();
  const auto optional = std::ranges::count(op.operands, '?', [](auto& n) { return n.back(); });
  const bool fits =
      count + optional >= named && (count <= named || op.operands.back().back() == '.');
  require(fits, "it takes {} operands, not {}", named, count);
}

/// The op's defaults, overridden by those given, in their types, with axes and dtypes made plain.
Attributes completed(const Op& op, const Attributes& given, std::int64_t rank) {
  Attributes result = op.defaults ? op.defaults(given) : op.attributes;
  for (const auto& [name, value] : given.entries()) {
    const auto known = op.attributes.entries().find(name);
    if (known == op.attributes.entries().end()) {
      throw unknown_name("attribute", name, keys_of(op.attributes.entries()));
    }
    const Attributes::Attribute& model = known->second;
    if (std::holds_alternative<std::int64_t>(model))
      result = result.with(name, given.integer(name));
    if (std::holds_alternative<double>(model)) result = result.with(name, given.real(name));
    if (std::holds_alternative<Shape>(model)) result = result.with(name, given.integers(name));
    if (std::holds_alternative<std::string>(model)) result = result.with(name, given.text(name));
  }
  for (const auto& [name, model] : op.attributes.entries()) {
    if (name == "dtype" && !result.text(name).empty())
      result = result.with(name, std::string(to_string(parse_dtype(result.text(name)))));
    if (name.ends_with("axis")) result = result.with(name, from_front(result.integer(name), rank));
    if (!name.ends_with("axes")) continue;
    Shape axes = result.integers(name);
    for (std::int64_t& axis : axes) axis = from_front(axis, rank);
    std::ranges::sort(axes);
    require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
    result = result.with(name, axes);
  }
  return result;
}

/// Runs a composite's definition on fresh inputs.
Graph traced(const Op& op, const std::vector<Type>& types, const Attributes& attributes) {
  Values inputs;
  Values operands;
  for (const Type& type : types) {
    inputs.push_back(input(op.operand_name(inputs.size()), type.dtype, type.shape));
    const bool as_is = op.kind == Op::Kind::movement || op.keeps_dtypes;
    operands.push_back(as_is ? inputs.back() : cast(inputs.back(), compute_type(type.dtype)));
  }
  Values results = op.define(operands, attributes);
  if (op.keeps_dtypes) return {inputs, results};
  const auto first_float = std::ranges::find_if(types, is_float, &Type::dtype);
  const auto stored = op.stored_as ? op.stored_as(types, attributes) : std::vector<DType>{};
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < stored.size()) {
      results[i] = cast(results[i], stored[i]);
    } else if (is_float(results[i].dtype()) && first_float != types.end()) {
      results[i] = cast(results[i], first_float->dtype);
    }
  }
  return {inputs, results};
}

void check_shape(const Shape& shape) {
  require(shape.size() <= max_rank, "rank {} is above the limit of {}", shape.size(), max_rank);
  element_count(shape);
}

Value source(const Graph::Input& input, Type type) {
  check_shape(type.shape);
  return input_like(input, std::move(type));
}

}  // namespace

std::string Op::operand_name(std::size_t index) const {
  const std::string& named = operands[std::min(index, operands.size() - 1)];
  const std::string stem = named.substr(0, named.find_first_of(".?"));
  return named.ends_with("...") ? stem + std::to_string(index + 1 - operands.size()) : stem;
}

Value input(std::string name, DType dtype, Shape shape) {
  return source({.name = std::move(name)}, {dtype, std::move(shape)});
}

Value constant(Tensor tensor) {
  Type type{tensor.dtype(), tensor.shape()};
  return source({"constant", std::move(tensor)}, std::move(type));
}

Value constant(double value, DType dtype) { return constant(Tensor(dtype, {}, {&value, 1})); }

Values call_all(std::string_view name, Values operands, const Attributes& attributes) {
  const Op& op = find_op(name);
  std::vector<Type> types;
  for (const Value& operand : operands) types.push_back(operand.type());
  auto node = std::make_shared<Expression>();
  node->op = &op;
  node->operands = std::move(operands);
  try {
    check_operand_count(op, types.size());
    node->attributes = completed(op, attributes, std::ssize(types[0].shape));
    if (op.define) {
      node->definition = std::make_shared<Graph>(traced(op, types, node->attributes));
      node->types = picked(node->definition->types(), node->definition->outputs());
    } else {
      node->types = {op.infer(types, node->attributes)};
      check_shape(node->types[0].shape);
    }
  } catch (const Error& error) {
    std::string listed;
    for (const Type& type : types) listed += (listed.empty() ? "" : ", ") + to_string(type);
    throw Error(fmt::format("{}({}): {}", name, listed, error.what()));
  }
  Values results;
  for (std::size_t i = 0; i < node->types.size(); ++i) results.emplace_back(node, i);
  return results;
}

Value call(std::string_view op, Values operands, const Attributes& attributes) {
  return call_all(op, std::move(operands), attributes)[0];
}

std::optional<std::int64_t> index_limit(const Graph& graph, const Node& node) {
  if (!node.op->indexes) return std::nullopt;
  return node.op->indexes(graph.type(node.inputs[0]).shape, node.attributes);
}

bool is_valid_index(double index, std::int64_t size, const Attributes& attributes) {
  const auto limit = static_cast<double>(size);
  return (index >= -limit && index < limit) || (attributes.entries().contains("ignore_index") &&
                                                index == attributes.real("ignore_index"));
}

Value either(const Value& preferred, const Values& others) {
  Values operands{preferred};
  operands.insert(operands.end(), others.begin(), others.end());
  return call("either", operands);
}

}  // namespace opdiff
