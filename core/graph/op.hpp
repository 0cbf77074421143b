#pragma once

// What an op is, and the registry of them.

#include <functional>

#include "opdiff/graph.hpp"

namespace opdiff {

/// What a gradient rule gets. An upstream gradient is empty where a result is not used.
struct Backward {
  Values inputs;
  Values outputs;
  Values upstream;
  Attributes attributes;

  const Value& x() const { return inputs[0]; }
  const Value& y() const { return outputs[0]; }
  const Value& dy() const { return upstream[0]; }
};

/// An op is a primitive, which has `infer`, or a composite, which has `define`.
struct Op {
  enum class Kind : std::uint8_t {
    elementwise,  ///< operands broadcast, and each result depends on its own elements alone
    reduction,    ///< over the attribute `axes`
    movement,     ///< no arithmetic: results are operands' elements, bit for bit
    other
  };

  std::string name;
  Kind kind = Kind::other;
  /// Operand names. Last ones that end in "?" may be left out; one that ends in "..." may repeat.
  std::vector<std::string> operands = {"x"};
  /// Every attribute, with its default. Those whose name ends in "axis" or "axes" are axes of
  /// the first operand, and may count from the back.
  Attributes attributes;
  /// Other defaults, where they depend on the attributes that are given.
  std::function<Attributes(const Attributes& given)> defaults;

  std::function<Type(const std::vector<Type>&, const Attributes&)> infer;
  /// Unless the op is a movement or `keeps_dtypes`, floats narrower than f32 arrive here cast to
  /// f32.
  std::function<Values(const Values&, const Attributes&)> define;
  /// The dtypes that a composite's results are stored in. By default a float result takes the
  /// dtype of the first float operand.
  std::function<std::vector<DType>(const std::vector<Type>&, const Attributes&)> stored_as;

  /// A gradient for each operand, or an empty value. Broadcasts are summed back by the caller.
  /// A composite with no rule is differentiated through its definition.
  std::function<Values(const Backward&)> gradient;
  /// For an op that may treat ties in any way: from its operands and then its results, a value that
  /// is zero if the shares of a gradient add up, or if the indices name the right elements. Results
  /// that are not at hand are empty. So is the value, if there is then nothing to check.
  std::function<Value(const Values&, const Attributes&)> balance;
  /// Whether the definition gets its operands, and gives its results, with no cast.
  bool keeps_dtypes = false;
  /// The operand that each result may overwrite. An elementwise op may overwrite any.
  std::vector<std::size_t> in_place;

  /// For an op whose second operand holds indices: the size of the axis that they index.
  std::function<std::int64_t(const Shape& first, const Attributes&)> indexes;

  /// For an elementwise primitive, the error that the default contract allows: OpenCL C's.
  struct Ulps {
    double f32 = 0;  ///< 0 if it is correctly rounded
    double f64 = f32;
  } ulps;
  /// For a primitive of one operand, its right value, good to 1 ULP. It must be monotone on each
  /// side of 0. It may be left out where oracle/elementwise.cpp has vector code for the op.
  double (*value)(double) = nullptr;
  /// Whether a sweep may judge a stretch of inputs with one result by its two ends.
  bool is_monotone = false;

  /// The name of the operand at `index`.
  std::string operand_name(std::size_t index) const;
};

using OpsByName = std::map<std::string, Op, std::less<>>;

/// The built-in ops, and those that have been added.
const OpsByName& all_ops();
/// Throws `Error` if its name is taken.
void register_op(const Op& op);
/// Throws `Error` with the nearest name if there is no such op.
const Op& find_op(std::string_view name);

/// What `Op::indexes` says of a node. Nothing if it takes no indices.
std::optional<std::int64_t> index_limit(const Graph& graph, const Node& node);

/// Whether `index` lies on an axis of this size, or is the one that the op ignores.
bool is_valid_index(double index, std::int64_t size, const Attributes& attributes);

/// `preferred`, with the note that anything from it to one of `others` is as right. The oracle
/// reads the note, and lowering drops it.
Value either(const Value& preferred, const Values& others);

}  // namespace opdiff
