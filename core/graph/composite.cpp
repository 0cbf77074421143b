#include "opdiff/composite.hpp"

#include <algorithm>

#include "graph/op.hpp"
#include "tensor/text.hpp"

namespace opdiff {

void define_op(const Composite& composite) {
  const std::string& name = composite.name;
  require(!name.empty() &&
              name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos,
          "'{}' cannot name an op: use lower-case letters, digits and underscores", name);
  require(composite.define != nullptr, "the op '{}' has no definition", name);
  const std::vector<std::string>& operands = composite.operands;
  require(!operands.empty() && !operands[0].ends_with('?') && std::ranges::count(operands, "") == 0,
          "the op '{}' needs a name for each operand, and the first cannot be left out", name);

  Op op{.name = name,
        .kind = composite.elementwise ? Op::Kind::elementwise : Op::Kind::other,
        .operands = operands,
        .attributes = composite.attributes};
  op.define = [define = composite.define](const Values& in, const Attributes& attributes) {
    Values results = define(in, attributes);
    require(!results.empty(), "its definition gave no result");
    return results;
  };
  if (composite.gradient) {
    op.gradient = [gradient = composite.gradient](const Backward& b) {
      return gradient(b.inputs, b.outputs, b.upstream, b.attributes);
    };
  }
  register_op(op);
}

}  // namespace opdiff
