#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "opdiff/tensor.hpp"

namespace opdiff {
struct Expression;
struct Op;
}  // namespace opdiff

#pragma GCC visibility push(default)
namespace opdiff {

struct Type {
  DType dtype = DType::f32;
  Shape shape;

  bool operator==(const Type&) const = default;
};

/// Such as "f32[8x33]".
std::string to_string(const Type& type);

/// An op's settings by name. The accessors throw `Error` for a missing name or another type.
class Attributes {
 public:
  using Attribute = std::variant<std::int64_t, double, Shape, std::string>;
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  std::int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  const Shape& integers(std::string_view name) const;
  const std::string& text(std::string_view name) const;

  /// A copy in which `name` is `value`.
  Attributes with(const std::string& name, Attribute value) const;
  const Map& entries() const { return entries_; }

 private:
  Map entries_;
};

/// A tensor in a graph that is being built: an input, a constant or an op's result.
class Value {
 public:
  Value() = default;
  Value(std::shared_ptr<const Expression> expression, std::size_t index)
      : expression_(std::move(expression)), index_(index) {}

  explicit operator bool() const { return expression_ != nullptr; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  std::int64_t rank() const { return std::ssize(shape()); }

  /// Whether both are the very same value.
  bool is(const Value& other) const {
    return expression_ == other.expression_ && index_ == other.index_;
  }

 private:
  friend class Graph;
  std::shared_ptr<const Expression> expression_;
  std::size_t index_ = 0;
};

using Values = std::vector<Value>;

Value input(std::string name, DType dtype, Shape shape);
Value constant(Tensor tensor);
/// A constant of rank 0.
Value constant(double value, DType dtype);

/// Makes a node of the op with this name. Throws `Error` if the operands do not suit it.
Values call_all(std::string_view op, Values operands, const Attributes& attributes = {});
/// The same, for the op's first result.
Value call(std::string_view op, Values operands, const Attributes& attributes = {});

class Graph;

/// An index into a graph's values.
using ValueId = std::size_t;

struct Node {
  const Op* op = nullptr;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;                    ///< complete, with axes counted from the front
  std::shared_ptr<const Graph> definition;  ///< null for a primitive

  const std::string& name() const;
};

/// An immutable graph. Value `i` is input `i`; nodes come in an order in which they can run.
class Graph {
 public:
  /// A constant is an input whose values are fixed.
  struct Input {
    std::string name;
    std::optional<Tensor> constant;
    bool is_upstream = false;  ///< what depends on it is judged as a gradient
  };

  Graph();
  /// Copies share their contents.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;
  /// All that `outputs` need. Constants that are not among `inputs` follow them. Each output
  /// is the result of a node, and appears once: a `reshape` is added where needed.
  Graph(const Values& inputs, const Values& outputs);

  const std::vector<Input>& inputs() const { return parts_->inputs; }
  const std::vector<Node>& nodes() const { return parts_->nodes; }
  const std::vector<ValueId>& outputs() const { return parts_->outputs; }
  const std::vector<Type>& types() const { return parts_->types; }
  const Type& type(ValueId value) const { return parts_->types.at(value); }

 private:
  struct Parts {
    std::vector<Input> inputs;
    std::vector<Node> nodes;
    std::vector<ValueId> outputs;
    std::vector<Type> types;
  };

  std::shared_ptr<const Parts> parts_;
};

/// The graph that also computes the gradients for the inputs `wanted`. Its inputs are those of
/// `graph`, then an upstream gradient for each float output. Its outputs are those of `graph`,
/// then the gradients.
Graph with_gradients(const Graph& graph, const std::vector<ValueId>& wanted);

}  // namespace opdiff
#pragma GCC visibility pop
