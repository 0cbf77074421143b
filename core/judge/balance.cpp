#include "judge/comparison.hpp"

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "judge/message.hpp"
#include "opdiff/ops.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

/// The operands of `node`: the inputs themselves, or what the oracle makes of them.
std::vector<Ranges> operands_of(const Evidence& e, const Node& node, const Contract& contract) {
  std::vector<Ranges> ranges;
  for (const ValueId id : node.inputs) {
    if (id < std::min(e.inputs.size(), e.graph.inputs().size())) {
      ranges.push_back(exactly(e.inputs[id]));
      continue;
    }
    const Values sources = sources_of(e.graph);
    const Graph part(sources, {replay(e.graph, sources)[id]});
    ranges.push_back(std::move(evaluate(part, e.inputs, contract, Sums::proven)[0]));
  }
  return ranges;
}

std::optional<Fault> imbalance_of(const Evidence& e, const Node& node, const Contract& contract) {
  const std::vector<ValueId>& outputs = e.graph.outputs();
  if (std::ranges::find_first_of(node.outputs, outputs) == node.outputs.end()) return std::nullopt;
  std::vector<ValueId> ids = node.inputs;
  ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  // Where sums may be kept in 16 bits, a share may be such a sum.
  const auto summed_in = [&](DType dtype) {
    return contract.narrow_sums && is_half(dtype) ? dtype : compute_type(dtype);
  };
  Values values;
  Values given;
  for (const ValueId id : ids) {
    const bool is_at_hand =
        values.size() < node.inputs.size() || std::ranges::count(outputs, id) > 0;
    const Type& type = e.graph.type(id);
    values.push_back(is_at_hand
                         ? given.emplace_back(input("value", summed_in(type.dtype), type.shape))
                         : Value{});
  }
  const Value residue = node.op->balance(values, node.attributes);
  if (!residue) return std::nullopt;
  std::vector<Ranges> ranges = operands_of(e, node, contract);
  for (const ValueId id : node.outputs) {
    const auto place = std::ranges::find(outputs, id);
    if (place == outputs.end()) continue;
    const Tensor& output = e.outputs[place - outputs.begin()];
    // Each share has been through a division, and a rounding to its dtype.
    const Format& format = format_of(output.dtype());
    const double ulps = format.precision < 24 ? 1 : 4;
    std::vector<Range> elements = exactly(output).elements.unpacked();
    for (Range& share : elements) {
      if (share.value != 0 && format.precision > 0) share.widen(ulps * format.ulp(share.value));
    }
    ranges.push_back({output.dtype(), output.shape(), elements});
  }
  for (Ranges& tensor : ranges) tensor.dtype = summed_in(tensor.dtype);
  const auto results = evaluate(Graph(given, {residue}), std::move(ranges), contract, Sums::proven);
  for (const Range& r : results[0].elements) {
    if (r.is_finite() && (r.low > 0 || r.high < 0))
      return is_float(residue.dtype()) ? imbalance(r) : wrong_indices(node.name());
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> check_balances(const Evidence& e, const Contract& contract) {
  for (const Node& node : e.graph.nodes()) {
    if (!node.op->balance) continue;
    if (auto fault = imbalance_of(e, node, contract)) return fault;
  }
  return std::nullopt;
}

}  // namespace opdiff
