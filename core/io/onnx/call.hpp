#pragma once

// What a rule gets: one node, with its inputs as values.

#include "graph/idioms.hpp"
#include "io/onnx/model.hpp"
#include "io/onnx/scope.hpp"

namespace opdiff::onnx_import {

/// It notes each input and attribute that is read, so that none can be ignored by mistake.
class Call {
 public:
  Call(const Operation& operation, const Scope& scope) : operation_(operation), scope_(scope) {}

  int opset() const { return operation_.opset; }
  std::size_t output_count() const { return operation_.outputs.size(); }

  bool has(std::size_t input) const;
  const Value& operator[](std::size_t input);
  /// Empty if it is left out.
  Value optional(std::size_t input) { return has(input) ? (*this)[input] : Value{}; }
  Values all();
  /// For an input of which only the type matters.
  const Type& type(std::size_t input);
  /// For an input whose elements must be known now: a shape, axes, a limit.
  Tensor known(std::size_t input);
  Shape integers(std::size_t input);
  double number(std::size_t input);
  /// The elements of an input that is a constant, or was given. It does not count as reading it.
  const std::optional<Tensor>& stored(std::size_t input) const;

  bool has(const std::string& attribute) const { return operation_.attributes.contains(attribute); }
  /// An attribute with no `fallback` is required.
  template <class T>
  T get(const std::string& name) {
    const Attribute& found = find(name);
    require(std::holds_alternative<T>(found), "the attribute '{}' has the wrong type", name);
    return std::get<T>(found);
  }
  template <class T>
  T get(const std::string& name, const std::optional<T>& fallback) {
    return fallback && !has(name) ? *fallback : get<T>(name);
  }
  std::int64_t integer(const std::string& name, std::optional<std::int64_t> fallback = {}) {
    return get(name, fallback);
  }
  bool flag(const std::string& name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  double real(const std::string& name, float fallback) { return get<double>(name, fallback); }
  std::string text(const std::string& name, const char* fallback) {
    return get<std::string>(name, fallback);
  }
  Shape list(const std::string& name, const Shape& fallback) { return get<Shape>(name, fallback); }
  /// The attribute "axis" of the first input, counted from the front.
  std::int64_t axis(std::optional<std::int64_t> fallback = {});
  /// A list that older opsets take as an attribute, and newer ones as an input.
  std::optional<Shape> list_or_input(const std::string& name, std::size_t input);
  DType dtype(const std::string& name, std::optional<DType> fallback = {});

  /// Throws `Error` if an input or an attribute was not read.
  void check_all_read() const;
  /// Whether the results depend on no input of the model, but through its shape or a folded value.
  bool is_fixed() const { return fixed_; }

 private:
  const std::string& name_of(std::size_t input);
  const Attribute& find(const std::string& name);

  const Operation& operation_;
  const Scope& scope_;
  std::set<std::size_t> inputs_read_;
  std::set<std::string> attributes_read_;
  bool fixed_ = true;
};

struct Rule {
  /// Empty for an op that is imported through ONNX's own definition of it.
  std::function<Values(Call&)> convert;
  /// Those that it takes, with spaces between. "mode=a|b" takes only these values.
  std::string attributes;
};

using Rules = std::map<std::string, Rule>;

Rules elementwise_rules();
Rules shape_rules();
Rules indexing_rules();
Rules reduction_rules();
Rules network_rules();
Rules window_rules();
Rules resampling_rules();
Rules quantisation_rules();
Rules recurrent_rules();
Rules fused_rules();
Rules attention_rules();

using opdiff::from_front;
Shape from_front(Shape axes, std::int64_t rank);
/// `count` places of one axis.
Value sliced(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t count,
             std::int64_t step = 1);
Value flipped(const Value& x, std::int64_t axis);
/// MatMul. As in NumPy, a vector is a row on the left and a column on the right.
Value product(const Value& a, const Value& b);
/// Gemm.
Values general_product(Call& c);
inline const std::string window_attributes =
    "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations kernel_shape pads strides";
inline const std::string convolution_attributes = window_attributes + " group";
/// With the attributes of `c`.
Value convolved(Call& c, const Value& x, const Value& weights);
/// With input 2, if there is one, added to each channel.
Value with_bias(Call& c, const Value& image);

}  // namespace opdiff::onnx_import
