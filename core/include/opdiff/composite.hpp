#pragma once

// Ops of your own. See docs/backends.md.

#include <functional>

#include "opdiff/ops.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// An op that is defined from other ops. The definition gives its reference value, its bounds, its
/// gradient, and the way in which it runs on a backend that has no kernel for it.
struct Composite {
  std::string name;  ///< lower-case letters, digits and underscores
  /// Operand names. Last ones that end in "?" may be left out; one that ends in "..." may repeat.
  std::vector<std::string> operands = {"x"};
  /// Every attribute, with its default. Those whose name ends in "axis" or "axes" are axes of
  /// the first operand, and may count from the back.
  Attributes attributes = {};
  /// Whether operands broadcast, and each result depends on its own elements alone.
  bool elementwise = false;

  /// Floats narrower than f32 arrive cast to f32. A float result is stored in the dtype of the
  /// first float operand.
  std::function<Values(const Values& operands, const Attributes&)> define = nullptr;
  /// A gradient for each operand, or an empty value. Without it, the definition is differentiated.
  /// An upstream gradient is empty where its result is not used.
  std::function<Values(const Values& operands, const Values& results, const Values& upstream,
                       const Attributes&)>
      gradient = nullptr;
};

/// Registers the op for the rest of the process, for `call`, cases and graph files. Call it before
/// other threads use opdiff. Throws `Error` if its name is taken.
void define_op(const Composite& op);

}  // namespace opdiff
#pragma GCC visibility pop
