
#include <fmt/format.h>

#include <array>

#include "backends/kernels/source.hpp"
#include "tensor/number.hpp"

namespace opdiff::kernels {
namespace {

/// The text names no dtype, only types of computation, so f32, f16 and bf16 mostly share it.
class Writer {
 public:
  Writer(const Graph& graph, const std::vector<const Node*>& chain) : graph_(graph) {
    fused_.numbers = {element_count(graph.type(chain[0]->outputs[0]).shape)};
    for (const Node* node : chain) read_.insert(node->inputs.begin(), node->inputs.end());
  }

  void add(const Node& node) {
    std::array<std::string, 3> in;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) in.at(i) = name_of(node.inputs[i]);
    const ValueId result = node.outputs[0];
    const DType from = graph_.type(node.inputs.back()).dtype;
    const DType to = graph_.type(result).dtype;
    std::string value =
        node.name() == "cast"
            ? converted(in[0], from, to)
            : fmt::format(fmt::runtime(expression_of(node.name(), from)), in[0], in[1], in[2]);
    // The next node sees what it would have read back from memory.
    if (to != compute_type(to) && read_.contains(result)) {
      value = fmt::format("ROUNDED({}, {})", value, dtype_parameter(to));
    }
    if (node.name() == "shift_left")
      value = fmt::format("wrapped({}, {})", value, dtype_parameter(to));
    const bool unchanged = value == in[0] && suffix_of(from) == suffix_of(to);
    names_[result] = unchanged ? value : declare(to, value);
  }

  Fused finish(const std::set<ValueId>& kept) {
    for (const ValueId id : kept) {
      lines_ += fmt::format("    store_{}(TENSOR({}), i, {});\n", suffix_of(graph_.type(id).dtype),
                            fused_.tensors.size(), names_.at(id));
      fused_.tensors.push_back(id);
    }
    fused_.text = kernel_text(fused_.tensors.size(), "\n  EACH(i, n[0]) {\n" + lines_ + "  }\n");
    return fused_;
  }

 private:
  std::string declare(DType dtype, const std::string& value) {
    std::string name = fmt::format("v{}", variables_++);
    lines_ += fmt::format("    const {} {} = {};\n", type_of(dtype), name, value);
    return name;
  }

  std::string name_of(ValueId id) {
    if (!names_.contains(id)) {
      const DType dtype = graph_.type(id).dtype;
      names_[id] = declare(
          dtype, fmt::format("load_{}(TENSOR({}), i)", suffix_of(dtype), fused_.tensors.size()));
      fused_.tensors.push_back(id);
    }
    return names_[id];
  }

  std::string dtype_parameter(DType dtype) {
    fused_.numbers.push_back(static_cast<std::int64_t>(dtype));
    return fmt::format("n[{}]", fused_.numbers.size() - 1);
  }

  std::string converted(const std::string& x, DType from, DType to) {
    if (to == DType::boolean) return x + " != 0";
    if (suffix_of(from) == suffix_of(to) || to == DType::f64) return x;
    if (!is_float(to)) return fmt::format("fabs({0}) < 9e18f ? (i64){0} : 0", x);
    return fmt::format("f_from_{}({}, {})", suffix_of(from), x, dtype_parameter(to));
  }

  const Graph& graph_;
  std::set<ValueId> read_;
  std::map<ValueId, std::string> names_;
  int variables_ = 0;
  std::string lines_;
  Fused fused_;
};

}  // namespace

Fused fuse(const Graph& graph, const std::vector<const Node*>& chain,
           const std::set<ValueId>& kept) {
  Writer writer(graph, chain);
  for (const Node* node : chain) writer.add(*node);
  return writer.finish(kept);
}

}  // namespace opdiff::kernels
