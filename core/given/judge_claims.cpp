#include <fmt/ranges.h>

#include "check/trial.hpp"
#include "given/contracts.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Words = std::vector<std::string>;

/// The oracle carries an i64 in an f64, where neighbours this large are one number.
void refuse_long_integers(const Claim& claim) {
  for (const auto* tensors : {&claim.inputs, &claim.outputs}) {
    for (const Tensor& tensor : *tensors) {
      if (tensor.dtype() != DType::i64) continue;
      require(std::ranges::none_of(tensor.values(), [](double x) { return std::abs(x) >= 0x1p53; }),
              "'{}' holds or depends on an i64 of 2^53 or more, which cannot be judged exactly",
              claim.output_names[0]);
    }
  }
}

Words distinct_nodes(const Claim& claim) {
  Words names;
  std::set<std::string> seen;
  for (const std::string& name : claim.node_names) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

std::string place_of_fault(const Claim& claim, bool alone) {
  const Words nodes = distinct_nodes(claim);
  if (nodes.empty() || (alone && nodes.size() == 1)) return "";
  if (nodes.size() == 1) return fmt::format("The first wrong node is {}.\n", nodes[0]);
  return fmt::format(
      "The first wrong node is one of the {} from {} to {}. With their results, it can be named.\n",
      nodes.size(), nodes.front(), nodes.back());
}

void describe_faults(const std::vector<Wrong>& wrong, const Words& names, const Contract& contract,
                     Result& result) {
  const Graph& graph = wrong[0].claim.graph;
  if (graph.nodes().size() == 1) result.op = graph.nodes()[0].name();
  result.graph = sketch_of(plain_trial("", graph, Fill::zeros));
  if (names.size() > 1) {
    const auto others = std::span(names).subspan(1, std::min<std::size_t>(names.size() - 1, 8));
    result.message += fmt::format("\nAlso wrong: '{}'{}.", fmt::join(others, "', '"),
                                  others.size() + 1 < names.size() ? " and more" : "");
  }
  if (const std::string lines = diagnosis(wrong, contract); !lines.empty())
    result.message += "\n" + lines;
}

}  // namespace

Result judge_claims(const std::vector<Claim>& claims, const Contract& contract,
                    bool with_statistics) {
  std::ranges::for_each(claims, refuse_long_integers);
  Result result{.status = Status::pass};
  std::vector<Wrong> wrong;
  Words wrong_names;
  Words blind;
  std::int64_t free = 0;
  for (const Claim& claim : claims) {
    const Finding finding = examine(claim, contract, with_statistics);
    const Verdict& verdict = finding.verdict;
    free += finding.free;
    result.worst_ratio = std::max(result.worst_ratio, verdict.worst_ratio);
    for (std::size_t i = 0; i < verdict.outputs.size(); ++i) {
      result.outputs.push_back(verdict.outputs[i]);
      if (verdict.outputs[i].rejected > 0) wrong_names.push_back(claim.output_names[i]);
      if (!Verdict{.blindness = {verdict.blindness[i]}}.conclusive())
        blind.push_back(claim.output_names[i]);
    }
    if (!verdict.fault) continue;
    if (wrong.empty()) {
      result.cause = verdict.fault->cause;
      result.message = place_of_fault(claim, claims.size() == 1) + verdict.fault->message;
    }
    for (HeatMap map : verdict.fault->maps) {
      map.output += result.outputs.size() - verdict.outputs.size();
      result.maps.push_back(std::move(map));
    }
    wrong.push_back({claim, verdict.fault->cause == "wrong special value"});
  }
  if (!wrong.empty()) {
    result.status = Status::fail;
    describe_faults(wrong, wrong_names, contract, result);
  } else if (!blind.empty()) {
    result.status = Status::inconclusive;
    result.message = fmt::format(
        "The bounds of '{}' would also accept all zeros or all NaN, so that check could not have "
        "failed.\nOther data, or more intermediate values, may make it conclusive.",
        fmt::join(blind, "', '"));
  } else if (free > 0) {
    result.message = fmt::format("For {} of the elements, any number would have passed.", free);
  }
  return result;
}

}  // namespace opdiff
