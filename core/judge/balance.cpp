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

std::optional<Fault> imbalance_of(const std::vector<Tensor>& shares, const Evidence& e,
                                  const Node& node, const Contract& contract) {
  std::vector<Ranges> ranges = operands_of(e, node, contract);
  for (const Tensor& output : shares) {
    // Each share has been through a division, and a rounding to its dtype.
    const Format& format = format_of(output.dtype());
    const double ulps = format.precision < 24 ? 1 : 4;
    std::vector<Range> elements = exactly(output).elements.unpacked();
    for (Range& share : elements) {
      if (share.value != 0) share.widen(ulps * format.ulp(share.value));
    }
    ranges.push_back({output.dtype(), output.shape(), elements});
  }
  Values values;
  for (Ranges& tensor : ranges) {
    tensor.dtype = compute_type(tensor.dtype);
    values.push_back(input("value", tensor.dtype, tensor.shape));
  }
  const Value residue = node.op->balance(values, node.attributes);
  if (!residue) return std::nullopt;
  const auto results =
      evaluate(Graph(values, {residue}), std::move(ranges), contract, Sums::proven);
  for (const Range& r : results[0].elements) {
    if (r.is_finite() && (r.low > 0 || r.high < 0)) return imbalance(r);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> check_balances(const Evidence& e, const Contract& contract) {
  const std::vector<ValueId>& outputs = e.graph.outputs();
  for (const Node& node : e.graph.nodes()) {
    if (!node.op->balance) continue;
    std::vector<std::size_t> places;
    for (const ValueId id : node.outputs)
      places.push_back(std::ranges::find(outputs, id) - outputs.begin());
    if (std::ranges::count(places, outputs.size()) > 0) continue;
    if (auto fault = imbalance_of(picked(e.outputs, places), e, node, contract)) return fault;
  }
  return std::nullopt;
}

}  // namespace opdiff
