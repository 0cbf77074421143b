#include <fmt/ranges.h>

#include "judge/external.hpp"
#include "judge/message.hpp"
#include "platform/own_work.hpp"
#include "tensor/text.hpp"
#include "trial/program.hpp"
#include "trial/trial.hpp"

namespace opdiff {
namespace {

using Words = std::vector<std::string>;

bool is_named(const std::string& label, const std::string& name) {
  return label.starts_with("'" + name + "' ");
}

/// With the nodes that its scopes name, as places in the graph of these outputs.
Contract contract_for(const ExternalOutputs& external, Contract contract) {
  for (ContractScope& scope : contract.scopes) {
    for (std::size_t n = 0; n < external.node_names.size(); ++n) {
      const auto names_it = [&](const std::string& name) {
        return is_named(external.node_names[n], name);
      };
      if (std::ranges::any_of(scope.node_names, names_it)) scope.nodes.push_back(n);
    }
  }
  return contract;
}

void check_scopes(const std::vector<ExternalOutputs>& externals, const Contract& contract) {
  for (const ContractScope& scope : contract.scopes) {
    for (const std::string& name : scope.node_names) {
      const auto has_it = [&](const ExternalOutputs& external) {
        return std::ranges::any_of(external.node_names,
                                   [&](const std::string& label) { return is_named(label, name); });
      };
      require(std::ranges::any_of(externals, has_it),
              "the contract names '{}', which is no op, and no node of what is judged", name);
    }
  }
}

/// The entries that are about the graph, as a dense call.
Issues issues_of(const ExternalOutputs& external, const std::vector<KnownIssue>& known) {
  struct Elsewhere : Executable {
    void run(std::span<Buffer* const>) override {}
    std::string library() const override { return name; }
    std::string name;
  } elsewhere;
  elsewhere.name = external.library;
  if (known.empty()) return {};
  const Trial trial = plain_trial({}, external.graph, Fill::zeros);
  return issues_about(known, program_of(place(trial, external.graph), 0), elsewhere);
}

Verdict examine(const ExternalOutputs& external, const Contract& contract, const Issues& issues,
                bool with_statistics) {
  Evidence evidence = evidence_of(external);
  evidence.with_statistics = with_statistics;
  evidence.with_maps = evidence.with_widest_resolution = true;
  Verdict verdict = judge(evidence, contract, issues, external.kept.get());
  excuse(issues, verdict);
  return verdict;
}

Words distinct_nodes(const ExternalOutputs& external) {
  Words names;
  std::set<std::string> seen;
  for (const std::string& name : external.node_names) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

std::string place_of_fault(const ExternalOutputs& external, bool alone) {
  const Words nodes = distinct_nodes(external);
  if (!external.fused_node.empty() && !nodes.empty()) {
    const auto last = std::span(nodes).last(std::min<std::size_t>(nodes.size(), 12));
    return fmt::format("The first wrong node is {}. In the model, that is {}{}.\n",
                       external.fused_node, last.size() < nodes.size() ? "..., " : "",
                       fmt::join(last, ", "));
  }
  if (nodes.empty() || (alone && nodes.size() == 1)) return "";
  if (nodes.size() == 1) return fmt::format("The first wrong node is {}.\n", nodes[0]);
  return fmt::format(
      "The first wrong node is one of the {} from {} to {}. With their results, it can be named.\n",
      nodes.size(), nodes.front(), nodes.back());
}

void describe_faults(const std::vector<Wrong>& wrong, const Words& names, Result& result) {
  const Graph& graph = wrong[0].external.graph;
  if (graph.nodes().size() == 1) result.op = graph.nodes()[0].name();
  result.graph = sketch_of(plain_trial({}, graph, Fill::zeros));
  if (names.size() > 1) {
    const auto others = std::span(names).subspan(1, std::min<std::size_t>(names.size() - 1, 8));
    result.message += fmt::format("\nAlso wrong: '{}'{}.", fmt::join(others, "', '"),
                                  others.size() + 1 < names.size() ? " and more" : "");
  }
  if (const std::string lines = diagnosis(wrong); !lines.empty()) result.message += "\n" + lines;
}

Result result_of(const std::vector<ExternalOutputs>& externals, const Contract& whole,
                 const std::vector<KnownIssue>& known, bool with_statistics) {
  Verdict all;
  std::vector<HeatMap> maps;
  std::vector<Wrong> wrong;
  Words wrong_names;
  for (const ExternalOutputs& external : externals) {
    const Contract contract = contract_for(external, whole);
    Verdict verdict = examine(external, contract, issues_of(external, known), with_statistics);
    for (const Power& power : verdict.powers) {
      if (power.has_long_integers) throw Error(doubt_text(power));
      all.powers.push_back(power);
    }
    if (std::optional<Fault>& fault = verdict.fault) {
      fault->message.insert(0, place_of_fault(external, externals.size() == 1));
      for (HeatMap& map : fault->maps)
        maps.emplace_back(std::move(map)).output += all.outputs.size();
      const std::size_t first = fault->rejected ? fault->rejected->output : SIZE_MAX;
      if (fault->rejected) wrong_names.push_back(external.output_names[first]);
      for (std::size_t i = 0; i < verdict.outputs.size(); ++i) {
        if (verdict.outputs[i].rejected > 0 && i != first)
          wrong_names.push_back(external.output_names[i]);
      }
      wrong.push_back({external, contract, *fault});
    }
    all.outputs.insert(all.outputs.end(), verdict.outputs.begin(), verdict.outputs.end());
    all.add_findings(verdict);
  }
  if (all.fault) all.fault->maps = std::move(maps);

  Result result;
  conclude(std::move(all), result);
  if (!wrong.empty()) describe_faults(wrong, wrong_names, result);
  if (result.status == Status::inconclusive)
    result.message += "\nOther data, or more intermediate values, may make it conclusive.";
  return result;
}

}  // namespace

Evidence evidence_of(const ExternalOutputs& external) {
  Evidence evidence{external.graph, external.inputs, external.outputs};
  evidence.with_statistics = evidence.with_maps = evidence.was_poisoned = false;
  evidence.output_names = external.output_names;
  return evidence;
}

Result judge_external(const std::vector<ExternalOutputs>& externals, const Contract& contract,
                      const std::vector<KnownIssue>& known, bool with_statistics) {
  check_scopes(externals, contract);
  try {
    return result_of(externals, contract, known, with_statistics);
  } catch (const Unjudged& why) {
    return {.status = Status::inconclusive, .message = why.what()};
  }
}

}  // namespace opdiff
