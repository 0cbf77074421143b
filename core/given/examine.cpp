#include <fmt/format.h>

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

/// The oracle keeps the sign of a zero that is only selected, even where the contract frees it.
std::vector<Ranges> quick_ranges(const Evidence& evidence, const Contract& contract) {
  std::vector<Ranges> outputs = evaluate(evidence.graph, evidence.inputs, contract, Sums::quick);
  if (contract.keeps_sign_of_zero) return outputs;
  for (Ranges& output : outputs) output.elements.free_signs();
  return outputs;
}

Verdict under(Evidence evidence, const Contract& contract, Sums sums) {
  evidence.with_statistics = evidence.with_maps = false;
  return compare(evidence, evaluate(evidence.graph, evidence.inputs, contract, sums), "");
}

/// Wrong outputs would have had a rehearsal, so its wider bounds say what could have failed.
void widen_blindness(const Evidence& evidence, const Contract& contract, Verdict& verdict) {
  const auto balances = [](const Node& node) { return static_cast<bool>(node.op->balance); };
  if (!has_sums(evidence.graph) || std::ranges::any_of(evidence.graph.nodes(), balances) ||
      under(evidence, contract, Sums::proven).conclusive()) {
    return;
  }
  verdict.blindness = under(evidence, contract, Sums::rehearsed).blindness;
}

/// The terms of all its matrix products.
double terms_of(const Graph& graph) {
  double terms = 0;
  for (const Node& node : graph.nodes()) {
    if (node.definition) terms += terms_of(*node.definition);
    if (node.name() != "matmul") continue;
    terms += static_cast<double>(element_count(graph.type(node.outputs[0]).shape)) *
             static_cast<double>(graph.type(node.inputs[0]).shape.back());
  }
  return terms;
}

/// `judge`, but a large product is spared minutes of rehearsal once a sample of it is wrong, or an
/// earlier tile has `failed`. `unsure` counts the elements that only the rehearsal could decide.
Verdict judge_briskly(const Evidence& evidence, const std::vector<Ranges>& quick,
                      const Contract& contract, bool failed, std::int64_t& unsure) {
  if (terms_of(evidence.graph) <= (failed ? 0 : 2.0 * sampled_terms))
    return judge(evidence, quick, contract);
  Verdict verdict = compare(evidence, quick, contract.name);
  if (!verdict.fault) return judge(evidence, quick, contract);
  const Verdict sure = under(evidence, contract, failed ? Sums::proven : Sums::sampled);
  if (!sure.fault && !failed) return judge(evidence, quick, contract);
  for (std::size_t i = 0; i < verdict.outputs.size(); ++i) {
    unsure += verdict.outputs[i].rejected - sure.outputs[i].rejected;
    verdict.outputs[i].rejected = sure.outputs[i].rejected;
    verdict.outputs[i].worst = sure.outputs[i].worst;
  }
  verdict.worst_ratio = sure.worst_ratio;
  return verdict;
}

/// The message counts all tiles, names the output, and knows of no poison.
void reword(const Claim& claim, const std::string& basis, std::int64_t unsure, Verdict& verdict) {
  const auto wrong = std::ranges::find_if(verdict.outputs, &Statistics::rejected);
  if (wrong == verdict.outputs.end()) return;
  const std::size_t output = wrong - verdict.outputs.begin();
  const Values sources = sources_of(claim.graph);
  const Graph alone(sources, {replay(claim.graph, sources)[claim.graph.outputs()[output]]});
  const Fault fault = rejection(alone, 0, *wrong, 0, basis);
  verdict.fault->cause = fault.cause;
  verdict.fault->message = fmt::format("In '{}', {}", claim.output_names[output], fault.message);
  if (unsure > 0) {
    verdict.fault->message += fmt::format(
        "\nAnother {} are probably wrong too: to save time, their sums had no rehearsal.", unsure);
  }
}

}  // namespace

Finding examine(const Claim& claim, const Contract& chosen, bool with_statistics) {
  const Contract contract = claim.terms(chosen);
  Finding finding;
  Verdict& all = finding.verdict;
  std::int64_t unsure = 0;
  all_tiles(claim, with_statistics, [&](const Evidence& evidence) {
    const std::vector<Ranges> quick = quick_ranges(evidence, contract);
    finding.free += count_free(quick);
    Verdict verdict = judge_briskly(evidence, quick, contract, all.fault.has_value(), unsure);
    const bool settled = all.fault || (!all.outputs.empty() && all.conclusive());
    if (!verdict.fault && !settled && verdict.conclusive())
      widen_blindness(evidence, contract, verdict);
    all.add_tile(verdict);
    return true;
  });
  reword(claim, contract.name, unsure, all);
  return finding;
}

bool holds(const Claim& claim, const Contract& chosen) {
  const Contract contract = claim.terms(chosen);
  Verdict all;
  const auto passes = [&](const Evidence& evidence) {
    if (has_sums(evidence.graph) && under(evidence, contract, Sums::proven).fault) return false;
    const std::vector<Ranges> quick = quick_ranges(evidence, contract);
    std::int64_t unsure = 0;
    all.add_tile(judge_briskly(evidence, quick, contract, false, unsure));
    return !all.fault;
  };
  return all_tiles(claim, false, passes) && all.conclusive();
}

}  // namespace opdiff
