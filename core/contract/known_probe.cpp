// Tries a known issue on ordinary calls and values, to see whether it leaves anything to judge.

#include "backend/signature.hpp"
#include "contract/known.hpp"
#include "graph/op.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

std::vector<double> ordinary_values(DType dtype) {
  if (is_float(dtype)) return {-16, -1, -0.0625, 0.0625, 1, 16};
  return {-256, -16, -1, 1, 16, 256};
}

/// Calls of the op `name` on cubes of ranks 0 to 4, as far as it takes them, with the operands
/// that `like` takes.
std::vector<Graph> probe_graphs(const std::string& name, const Op& like, DType dtype,
                                std::int64_t side) {
  const std::size_t most = like.operands.size();
  const auto optional = std::ranges::count(like.operands, '?', [](auto& n) { return n.back(); });
  std::vector<Graph> graphs;
  for (std::size_t count = most - optional; count <= most; ++count) {
    for (std::size_t rank = 0; rank <= 4; ++rank) {
      Values operands;
      while (operands.size() < count)
        operands.push_back(input(like.operand_name(operands.size()), dtype, Shape(rank, side)));
      try {
        graphs.emplace_back(operands, call_all(name, operands));
      } catch (const Error&) {
        continue;
      }
    }
  }
  return graphs;
}

/// Whether, for some ordinary input, a result that is off by its own size is still rejected.
bool leaves_a_value(const Graph& graph, Allowance allowance) {
  allowance.op = graph.nodes()[0].name();
  const Contract contract{.allowances = {allowance}};
  for (const double x : ordinary_values(graph.type(0).dtype)) {
    std::vector<Tensor> inputs;
    for (const ValueId id : graph.nodes()[0].inputs) {
      const Type& type = graph.type(id);
      inputs.emplace_back(type.dtype, type.shape, std::vector(element_count(type.shape), x));
    }
    for (const Ranges& output : evaluate(graph, inputs, contract, Sums::quick)) {
      for (const Range& y : output.elements) {
        const double size = y.value == 0 ? 1 : std::abs(y.value);
        if (std::isfinite(size) && (y.low > y.value - size || y.high < y.value + size)) return true;
      }
    }
  }
  return false;
}

/// The same text with other values for the attributes.
std::string with_other_attributes(std::string text) {
  bool in_value = false;
  for (char& c : text) {
    in_value = c == '=' || (in_value && c != ' ');
    if (in_value && std::isalnum(c) != 0) c = std::isdigit(c) != 0 ? '7' : 'z';
  }
  return text;
}

/// Whether `graph` escapes the entry, dense, stepped or transposed. It passes for a call of `op`.
bool leaves_a_call(const KnownIssue& issue, const Graph& graph, const Op& op,
                   const std::string& library) {
  const Node& node = graph.nodes()[0];
  const std::string head = op_text(op.name, node.op == &op ? node.attributes : op.attributes);
  const std::string tail = library.empty() ? "" : " by " + library;
  const std::array<void (*)(Shape&), 3> views{
      [](Shape&) {}, [](Shape& strides) { std::ranges::reverse(strides); },
      [](Shape& strides) { std::ranges::for_each(strides, [](auto& stride) { stride *= 3; }); }};
  for (const auto view : views) {
    const auto argument = [&](ValueId id) {
      Argument made{Layout::dense(graph.type(id).shape)};
      view(made.layout.strides);
      return made;
    };
    Program program{graph};
    for (ValueId id = 0; id < graph.inputs().size(); ++id) program.inputs.push_back(argument(id));
    for (const ValueId id : graph.outputs()) program.outputs.push_back(argument(id));
    const std::string rest = tensors_text(program) + tail;
    if (!issue.call(program, head + rest) ||
        !issue.call(program, with_other_attributes(head) + rest)) {
      return true;
    }
  }
  return false;
}

bool leaves_a_pattern(const KnownIssue& issue, const Allowance& allowance) {
  const DType dtype = allowance.dtypes[0];
  const auto op = all_ops().find(allowance.op);
  // A sweep of two operands numbers their pairs.
  const bool paired =
      op != all_ops().end() && op->second.operands.size() > 1 && !allowance.op.ends_with("_grad");
  return std::ranges::any_of(ordinary_values(dtype), [&](double x) {
    std::uint64_t bits = 0;
    encode(dtype, x, reinterpret_cast<std::byte*>(&bits));
    if (paired && size_of(dtype) < 8) bits |= bits << (8 * size_of(dtype));
    return !issue.has_pattern(bits);
  });
}

}  // namespace

bool excuses_everything(const KnownIssue& issue, const Allowance& allowance,
                        const std::string& library) {
  if (!issue.patterns.empty()) return !leaves_a_pattern(issue, allowance);
  using enum DType;
  const std::vector<DType> any_dtype{f32, i32, boolean, f16, bf16, f64, i8, u8};
  const Op& op = find_op(allowance.op);
  // A sum stands in for an op whose operands must differ in shape or dtype.
  for (const std::string& name : {op.indexes ? "add_n" : op.name, std::string("add_n")}) {
    bool probed = false;
    for (const DType dtype : allowance.dtypes.empty() ? any_dtype : allowance.dtypes) {
      // If the entry is for any dtype, it is too wide once it is too wide for the usual one.
      const bool by_value = issue.causes.empty() && (!probed || !allowance.dtypes.empty());
      for (const std::int64_t side : {2, 13}) {
        for (const Graph& graph : probe_graphs(name, op, dtype, side)) {
          probed = true;
          if (by_value && side == 2 && leaves_a_value(graph, allowance)) return false;
          if (issue.call && leaves_a_call(issue, graph, op, library)) return false;
        }
      }
    }
    if (probed) return true;
  }
  return (allowance.anything || !issue.causes.empty()) && !issue.call && !allowance.input &&
         !allowance.result;
}

}  // namespace opdiff
