#include "opdiff/graph.hpp"

#include <array>
#include <memory_resource>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/expression.hpp"
#include "graph/op.hpp"
#include "tensor/text.hpp"

namespace opdiff {

std::string to_string(const Type& type) {
  return fmt::format("{}[{}]", to_string(type.dtype),
                     type.shape.empty() ? "" : to_string(type.shape));
}

// The outermost call releases all that the others put aside: recursion would overflow the stack
// on a long chain.
Expression::~Expression() {
  thread_local std::vector<Values>* pending = nullptr;
  if (operands.empty()) return;
  if (pending != nullptr) {
    pending->push_back(std::move(operands));
    return;
  }
  std::vector<Values> aside;
  pending = &aside;
  for (operands.clear(); !aside.empty(); operands.clear()) {
    operands = std::move(aside.back());
    aside.pop_back();
  }
  pending = nullptr;
}

const Type& Value::type() const {
  require(expression_ != nullptr, "an empty Value was used");
  return expression_->types[index_];
}

const std::string& Node::name() const { return op->name; }

Graph::Graph() {
  static const auto empty = std::make_shared<const Parts>();
  parts_ = empty;
}

Graph::Graph(const Values& inputs, const Values& outputs) {
  const auto parts = std::make_shared<Parts>();
  parts_ = parts;
  // The tables below live only here, and for a small graph need no heap.
  std::array<std::byte, 2048> room;
  std::pmr::monotonic_buffer_resource arena(room.data(), room.size());
  Values results;
  std::set<std::pair<const Expression*, std::size_t>> listed;
  for (const Value& output : outputs) {
    const Shape& shape = output.shape();
    const bool taken = !listed.emplace(output.expression_.get(), output.index_).second;
    const bool copied = taken || output.expression_->op == nullptr;
    results.push_back(copied ? call("reshape", {output}, {{"shape", shape}}) : output);
  }

  std::pmr::unordered_map<const Expression*, ValueId> first_value(&arena);
  const auto number = [&](const Expression* expression) {
    first_value[expression] = parts->types.size();
    parts->types.insert(parts->types.end(), expression->types.begin(), expression->types.end());
    if (expression->op == nullptr) parts->inputs.push_back(expression->input);
  };
  const auto id = [&](const Value& v) { return first_value.at(v.expression_.get()) + v.index_; };

  std::pmr::unordered_set<const Expression*> seen(&arena);
  for (const Value& value : inputs) {
    require(
        value && value.expression_->op == nullptr && seen.insert(value.expression_.get()).second,
        "a graph's inputs must be made by input() or constant(), and listed once");
    number(value.expression_.get());
  }

  // Depth first, on a stack of our own: a chain of nodes may be long.
  std::pmr::vector<const Expression*> order(&arena);
  std::pmr::vector<std::pair<const Expression*, std::size_t>> stack(&arena);
  const auto visit = [&](const Value& value) {
    const Expression* expression = value.expression_.get();
    if (!seen.insert(expression).second) return;
    if (expression->op != nullptr) return stack.push_back({expression, 0});
    require(expression->input.constant.has_value(),
            "input '{}' is used, but is not among the graph's inputs", expression->input.name);
    number(expression);
  };
  for (const Value& result : results) {
    visit(result);
    while (!stack.empty()) {
      auto& [expression, next] = stack.back();
      if (next < expression->operands.size()) {
        visit(expression->operands[next++]);
      } else {
        order.push_back(expression);
        stack.pop_back();
      }
    }
  }

  parts->nodes.reserve(order.size());
  for (const Expression* expression : order) {
    Node node{expression->op, {}, {}, expression->attributes, expression->definition};
    for (const Value& operand : expression->operands) node.inputs.push_back(id(operand));
    for (std::size_t i = 0; i < expression->types.size(); ++i) {
      node.outputs.push_back(parts->types.size() + i);
    }
    number(expression);
    parts->nodes.push_back(std::move(node));
  }
  for (const Value& result : results) parts->outputs.push_back(id(result));
}

}  // namespace opdiff
