#include "check/message.hpp"
#include "check/tiling.hpp"
#include "given/claim.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

/// No poison was laid here, so a NaN that happens to have its bits is a NaN like any other.
Tensor without_poison(const Tensor& tensor) {
  const std::int64_t size = size_of(tensor.dtype());
  if (!is_float(tensor.dtype()) || size == 1) return tensor;
  std::vector<std::byte> bytes(tensor.storage().begin(), tensor.storage().end());
  for (std::size_t i = 0; i < bytes.size(); i += size) {
    if (is_output_poison(tensor.dtype(), &bytes[i])) bytes[i] ^= std::byte{1};
  }
  return {tensor.dtype(), tensor.layout(), std::move(bytes)};
}

/// Calls `visit(evidence)` for each tile, for as long as it says true.
template <class Visit>
bool all_tiles(const Claim& claim, bool with_statistics, Visit visit) {
  const Tiling tiling(plain_trial("", claim.graph, Fill::zeros));
  return std::ranges::all_of(tiling.tiles(), [&](const Tile& tile) {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    for (const Tensor& x : claim.inputs) inputs.push_back(tiling.part(x, tile));
    for (const Tensor& y : claim.outputs) outputs.push_back(without_poison(tiling.part(y, tile)));
    const Graph graph = tiling.part(claim.graph, tile);
    return visit(Evidence{graph, inputs, outputs, {}, tile.first, with_statistics});
  });
}

std::int64_t count_free(const std::vector<Ranges>& outputs) {
  std::int64_t count = 0;
  for (const Ranges& output : outputs) {
    count += std::ranges::count_if(
        output.elements, [](const Range& y) { return y.low == -infinity && y.high == infinity; });
  }
  return count;
}

bool has_sums(const Graph& graph) {
  return std::ranges::any_of(std::array{"sum", "cumsum", "matmul", "scatter_add"},
                             [&](const char* op) { return uses_op(graph, op); });
}

Verdict under(Evidence evidence, const Contract& contract, Sums sums) {
  evidence.with_statistics = false;
  return compare(evidence, evaluate(evidence.graph, evidence.inputs, contract, sums), "");
}

/// Wrong outputs would have had a rehearsal, so its wider bounds say what could have failed.
void widen_blindness(const Evidence& evidence, const Contract& contract, Verdict& verdict) {
  if (!has_sums(evidence.graph) || under(evidence, contract, Sums::proven).conclusive()) return;
  const Verdict rehearsed = under(evidence, contract, Sums::rehearsed);
  const bool balanced = std::ranges::any_of(
      evidence.graph.nodes(), [](const Node& node) { return bool(node.op->balance); });
  if (!balanced) verdict.blindness = rehearsed.blindness;
}

}  // namespace

Finding examine(const Claim& claim, const Contract& contract, bool with_statistics) {
  Finding finding;
  Verdict& all = finding.verdict;
  all_tiles(claim, with_statistics, [&](const Evidence& evidence) {
    const std::vector<Ranges> quick =
        evaluate(evidence.graph, evidence.inputs, contract, Sums::quick);
    finding.free += count_free(quick);
    Verdict verdict = judge(evidence, quick, contract);
    const bool settled = all.fault || (!all.outputs.empty() && all.conclusive());
    if (!verdict.fault && !settled && verdict.conclusive())
      widen_blindness(evidence, contract, verdict);
    all.add_tile(verdict);
    return true;
  });
  // The message counts all tiles, and knows of no poison.
  for (std::size_t i = 0; i < all.outputs.size(); ++i) {
    if (all.outputs[i].rejected == 0) continue;
    const Values sources = sources_of(claim.graph);
    const Graph alone(sources, {replay(claim.graph, sources)[claim.graph.outputs()[i]]});
    all.fault = rejection(alone, 0, all.outputs[i], 0, contract.name);
    all.fault->message = "In '" + claim.output_names[i] + "', " + all.fault->message;
    break;
  }
  return finding;
}

bool holds(const Claim& claim, const Contract& contract) {
  Verdict all;
  return all_tiles(
             claim, false,
             [&](const Evidence& evidence) {
               const Graph& graph = evidence.graph;
               if (has_sums(graph) && under(evidence, contract, Sums::proven).fault) return false;
               all.add_tile(judge(evidence, evaluate(graph, evidence.inputs, contract, Sums::quick),
                                  contract));
               return !all.fault;
             }) &&
         all.conclusive();
}

}  // namespace opdiff
