
#include <fmt/format.h>

#include "execute/attempt.hpp"
#include "platform/own_work.hpp"

namespace opdiff {
namespace {

bool identical(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  if (a.empty() || b.empty()) return false;
  const Distance apart = distance_between(a, b);
  return apart.absolute == 0 && apart.special == 0;
}

/// One line for each reason, with the first node that was skipped for it.
std::string skips_text(const std::vector<Skipped>& skipped, std::size_t total) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Skipped& skip : skipped) by_reason[skip.reason].push_back(skip.node);
  std::string text = fmt::format(
      "{} of {} nodes were skipped, and the oracle's values took their place:", skipped.size(),
      total);
  for (const auto& [reason, nodes] : by_reason) {
    text +=
        fmt::format("\n  node {}{}: {}", nodes[0],
                    nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "", reason);
  }
  return text;
}

/// When a graph that runs whole is also run, and judged, node by node.
enum class NodeChecks : std::uint8_t { never, first, afterwards, if_in_doubt };

class Router : Attempt {
 public:
  explicit Router(Attempt attempt) : Attempt(std::move(attempt)) {}

  Result run_route(Compilation* kept) {
    result.route = plan.route;
    if (plan.whole) {
      run_whole(*plan.whole);
      if (kept != nullptr) *kept = {plan.whole->program.graph, std::move(plan.whole->executable)};
    } else if (plan.placed.graph.nodes().size() > 1) {
      run_unfused();
    }
    return finish();
  }

 private:
  NodeChecks node_checks() const {
    if (plan.placed.graph.nodes().size() == 1) return NodeChecks::never;
    if (effort == Effort::outputs_only || !reference.is_derived()) return NodeChecks::never;
    // A tiled trial is large and shallow, so its nodes are only looked at to explain a failure.
    if (!reference.tiling().is_whole()) return NodeChecks::if_in_doubt;
    // A model costs much to judge from end to end, and its nodes may vouch for it.
    if (!trial.node_names.empty()) return NodeChecks::first;
    return trial.graph.nodes().size() > 1 ? NodeChecks::afterwards : NodeChecks::if_in_doubt;
  }

  TileJudge end_to_end(std::vector<const KnownIssue*> issues) {
    return [this, issues = std::move(issues)](const Tile& tile, const auto& inputs,
                                              const auto& outputs) {
      const Graph graph = reference.tiling().part(trial.graph, tile);
      Evidence evidence{graph,
                        inputs,
                        outputs,
                        {},
                        reference.tiling().positions(trial.graph, tile),
                        effort == Effort::every_node && reference.wants_statistics};
      evidence.output_names = trial.output_names;
      for (const Placement& output : trial.outputs) evidence.replaces.push_back(output.shares);
      return reference.judge(evidence, tile, tested.description.contract, issues);
    };
  }

  std::optional<Nodes> run_nodes_too() {
    if (plan.route == Route::native) plan.lower();
    return run_nodes(*this);
  }

  /// The nodes' checks vouch for the fused run only if it gave just what they gave.
  static bool vouch(const std::optional<Nodes>& nodes, const std::vector<Tensor>& outputs) {
    return nodes && nodes->verdict.conclusive() && nodes->skipped.empty() &&
           identical(outputs, nodes->outputs);
  }

  /// Whether a node alone failed as a known issue expects, and the whole has one of its causes.
  bool carries_on(const Nodes& nodes, const Fault& fault) const {
    return std::ranges::any_of(tested.known, [&](const KnownIssue& issue) {
      return nodes.verdict.needed.contains(issue.name) && issue.causes.contains(fault.cause);
    });
  }

  void run_whole(CompiledProgram& step) {
    step.inputs = graph_inputs();
    const NodeChecks checks = node_checks();
    std::optional<Nodes> nodes = checks == NodeChecks::first ? run_nodes_too() : std::nullopt;
    if (nodes && nodes->verdict.fault) {
      verdict_ = std::move(nodes->verdict);
      return;
    }
    const TileJudge whole = end_to_end(step.issues);
    const auto judge_tile = [&](const Tile& tile, const auto& inputs, const auto& outputs) {
      return vouch(nodes, outputs) ? nodes->verdict : whole(tile, inputs, outputs);
    };
    Execution fused = run(step, judge_tile, bytes_needed(step.program) <= largest_kept);
    result.values = std::move(fused.outputs);
    Verdict& verdict = verdict_.emplace(std::move(fused.verdict));
    if (verdict.fault && step.program.graph.nodes().size() == 1 && !trial.node_names.empty())
      verdict.fault->message = first_wrong(*this, 0) + verdict.fault->message;
    const bool is_in_doubt = verdict.fault || !verdict.conclusive();
    if ((checks == NodeChecks::afterwards || (checks == NodeChecks::if_in_doubt && is_in_doubt)) &&
        tested.backend->healthy()) {
      nodes = run_nodes_too();
    }
    if (!nodes) return;
    if (!verdict.conclusive() && vouch(nodes, result.values))
      verdict.powers = nodes->verdict.powers;
    if (nodes->verdict.fault) {
      verdict.fault = nodes->verdict.fault;
    } else if (verdict.fault && carries_on(*nodes, *verdict.fault)) {
      verdict.fault.reset();
    } else if (verdict.fault && nodes->skipped.empty()) {
      result.fails_only_fused = true;
      verdict.fault->message +=
          "\nNode by node it is right, so the fault is in running them together.";
    }
    verdict.add_findings(nodes->verdict);
  }

  Verdict judge_outputs(const TileJudge& judge_tile) const {
    std::vector<Source> outputs;
    for (const Tensor& output : result.values) outputs.push_back(source_of(output));
    Verdict verdict;
    for (const Tile& tile : reference.tiling().tiles())
      verdict.add_tile(judge_tile(tile, tile_of(reference.inputs(), tile), tile_of(outputs, tile)));
    return verdict;
  }

  /// The outputs' errors, for a report. It decides nothing.
  TileJudge measure_end_to_end() const {
    return [this](const Tile& tile, const auto& inputs, const auto& outputs) {
      const Graph graph = reference.tiling().part(trial.graph, tile);
      return Verdict{.outputs = errors_of({graph,
                                           inputs,
                                           outputs,
                                           {},
                                           reference.tiling().positions(trial.graph, tile),
                                           true,
                                           false},
                                          tested.description.contract)};
    };
  }

  void run_unfused() {
    std::optional<Nodes> nodes = run_nodes(*this);
    if (!nodes) return;
    Verdict& verdict = verdict_.emplace(std::move(nodes->verdict));
    // In part the outputs are then the oracle's own, so they prove nothing of the backend.
    if (verdict.is_partial) {
      result.route = Route::partial;
      result.skipped = std::move(nodes->skipped);
      return;
    }
    result.values = std::move(nodes->outputs);
    if (result.values.empty()) return;
    // If each node is right, so are the outputs.
    if (verdict.conclusive() && reference.is_derived() && effort == Effort::every_node) {
      if (reference.wants_statistics && node_checks() != NodeChecks::first)
        verdict.outputs = judge_outputs(measure_end_to_end()).outputs;
      return;
    }
    Verdict whole = judge_outputs(end_to_end({}));
    // What a known issue excused in a node carries on to the end.
    if (whole.fault && !verdict.needed.empty()) return;
    whole.add_findings(verdict);
    verdict = std::move(whole);
  }

  Result finish() {
    if (!verdict_)
      return {.status = Status::skip,
              .route = result.route,
              .message = plan.declined,
              .known = plan.avoided};
    verdict_->needed.merge(plan.avoided);
    conclude(std::move(*verdict_), result);
    if (!result.skipped.empty()) {
      if (!result.message.empty()) result.message += '\n';
      result.message += skips_text(result.skipped, plan.placed.graph.nodes().size());
    }
    return std::move(result);
  }

  std::optional<Verdict> verdict_;  ///< none while nothing has run
};

}  // namespace

Result run_trial(const Trial& trial, Reference& reference, const TestedBackend& tested,
                 Effort effort, Compilation* kept) {
  try {
    return Router({trial, reference, tested, effort, RoutePlan(trial, tested, kept)})
        .run_route(kept);
  } catch (const CostlyPattern&) {
    throw;
  } catch (const Unjudged& why) {
    return {.status = Status::inconclusive, .message = why.what()};
  } catch (const std::exception& error) {
    return failure_of(fault_of(error));
  }
}

}  // namespace opdiff
