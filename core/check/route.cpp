#include "check/route.hpp"

#include <fmt/format.h>

#include <fstream>

#include "check/execution.hpp"
#include "check/program.hpp"
#include "graph/rebuild.hpp"
#include "oracle/oracle.hpp"

namespace opdiff {
namespace {

/// Larger outputs are judged, but not kept to compare with other backends'.
constexpr std::size_t largest_kept = std::size_t{256} << 20;

std::size_t free_host_memory() {
  std::ifstream info("/proc/meminfo");
  std::size_t kibibytes = 0;
  for (std::string word; info >> word && word != "MemAvailable:";) {
  }
  return info >> kibibytes ? kibibytes << 10 : SIZE_MAX;
}

class Router {
 public:
  Router(const Trial& trial, Reference& reference, const Subject& subject, Effort effort,
         Compilation* kept)
      : trial_(trial),
        reference_(reference),
        subject_(subject),
        effort_(effort),
        kept_(kept),
        placed_(place(trial, trial.graph)) {}

  Result run() {
    std::optional<Step> whole = compile_whole();
    if (!whole && lower_graph()) {
      result_.route = Route::lowered;
      whole = compile_whole();
    }
    if (whole) {
      run_whole(*whole);
      if (kept_ != nullptr) *kept_ = {whole->program.graph, std::move(whole->executable)};
    } else if (placed_.graph.nodes().size() > 1) {
      run_unfused();
    }
    return finish();
  }

 private:
  bool lower_graph() {
    const std::optional<Graph> lowered =
        lower(trial_, *subject_.backend, subject_.description.device);
    if (lowered) placed_ = place(trial_, *lowered);
    return lowered.has_value();
  }

  bool fits_kept(const Program& program) const {
    const auto same = [](const Node& a, const Node& b) {
      return a.op == b.op && a.inputs == b.inputs;
    };
    return kept_ != nullptr && kept_->executable &&
           std::ranges::equal(kept_->graph.nodes(), program.graph.nodes(), same) &&
           kept_->executable->resize(program);
  }

  std::optional<Step> compile(Program program, const std::vector<ValueId>& inputs) {
    if (const std::size_t needed = bytes_needed(program); needed > largest_kept) {
      const std::size_t free =
          subject_.backend->free_memory(program.device).value_or(free_host_memory());
      if (needed + largest_kept > free) {
        declined_ = fmt::format("it needs {:.1f} GiB, and {:.1f} GiB is free",
                                static_cast<double>(needed + largest_kept) * 0x1p-30,
                                static_cast<double>(free) * 0x1p-30);
        return std::nullopt;
      }
    }
    Compiled compiled =
        fits_kept(program) ? std::move(kept_->executable) : subject_.backend->compile(program);
    if (const auto* declined = std::get_if<Declined>(&compiled)) {
      declined_ = declined->reason;
      return std::nullopt;
    }
    Step step{std::move(program), std::move(std::get<0>(compiled))};
    step.issues = issues_about(subject_.known, step.program, *step.executable);
    for (const KnownIssue* issue : step.issues) {
      if (std::ranges::count(issue->causes, "crash") == 0) continue;
      declined_ = "the known issue '" + issue->name + "' says that it would crash";
      avoided_.insert(issue->name);
      return std::nullopt;
    }
    for (const ValueId id : inputs) step.remote.push_back(placed_.values[id].remote);
    return step;
  }

  std::optional<Step> compile_whole() {
    if (overwrites_too_soon(placed_)) return std::nullopt;
    std::vector<ValueId> inputs;
    for (ValueId id = 0; id < placed_.graph.inputs().size(); ++id) inputs.push_back(id);
    return compile(program_of(placed_, subject_.description.device), inputs);
  }

  /// The trial's inputs, and then the constants that lowering added.
  std::vector<Source> graph_inputs() const {
    std::vector<Source> sources = reference_.inputs();
    for (const Graph::Input& input : std::span(placed_.graph.inputs()).subspan(sources.size())) {
      if (input.constant) sources.push_back(source_of(*input.constant));
    }
    return sources;
  }

  Source source_of(const Tensor& tensor) const {
    return [&tiling = reference_.tiling(), tensor](const Tile& tile) {
      return tiling.part(tensor, tile);
    };
  }

  TileJudge end_to_end(std::vector<const KnownIssue*> issues) {
    return [this, issues = std::move(issues)](const Tile& tile, const auto& inputs,
                                              const auto& outputs) {
      const Graph graph = reference_.tiling().part(trial_.graph, tile);
      Evidence evidence{graph,      inputs,
                        outputs,    {},
                        tile.first, effort_ == Effort::every_node && reference_.wants_statistics};
      for (const Placement& output : trial_.outputs) evidence.replaces.push_back(output.shares);
      return reference_.judge(evidence, tile, subject_.description.contract, issues);
    };
  }

  TileJudge one_node(const Step& step) const {
    return [this, &step](const Tile& tile, const auto& inputs, const auto& outputs) {
      if (!reference_.is_derived() || effort_ == Effort::outputs_only) return Verdict{};
      const Contract& contract = subject_.description.contract;
      const Graph graph = reference_.tiling().part(step.program.graph, tile);
      return judge({graph, inputs, outputs, {}, tile.first, false},
                   evaluate(graph, inputs, contract, Sums::quick), contract, step.issues);
    };
  }

  Execution run_step(const Step& step, const TileJudge& judge_tile, bool keep) {
    Execution execution = execute(step, subject_, reference_, judge_tile, keep);
    if (const std::string library = step.executable->library(); !library.empty()) {
      result_.libraries.insert(library);
    }
    if (auto& fault = execution.verdict.fault) {
      const auto& nodes = step.program.graph.nodes();
      if (nodes.size() == 1) result_.op = nodes[0].name();
      if (nodes.size() <= 4)
        fault->message += "\ncall: " + signature_of(step.program, *step.executable);
      result_.artifacts = step.executable->artifacts();
    }
    return execution;
  }

  void run_whole(Step& step) {
    step.inputs = graph_inputs();
    Execution fused =
        run_step(step, end_to_end(step.issues), bytes_needed(step.program) <= largest_kept);
    result_.values = std::move(fused.outputs);
    Verdict& verdict = verdict_.emplace(std::move(fused.verdict));
    conclusive_ = verdict.conclusive();
    // A tiled trial is large and shallow, so its nodes are only looked at to explain a failure.
    const bool more_to_learn =
        (trial_.graph.nodes().size() > 1 && reference_.tiling().is_whole()) || verdict.fault ||
        !conclusive_;
    if (effort_ == Effort::outputs_only || !reference_.is_derived() || !more_to_learn ||
        placed_.graph.nodes().size() == 1 || !subject_.backend->healthy()) {
      return;
    }
    if (result_.route == Route::native) lower_graph();
    const std::optional<Nodes> nodes = run_nodes();
    if (!nodes) return;
    // The nodes' checks vouch for the fused run only if it gave just what they gave.
    if (!conclusive_ && nodes->conclusive && !nodes->outputs.empty() && !result_.values.empty()) {
      const Distance apart = distance_between(result_.values, nodes->outputs);
      conclusive_ = apart.absolute == 0 && apart.special == 0;
    }
    if (nodes->verdict.fault) {
      verdict.fault = nodes->verdict.fault;
    } else if (verdict.fault) {
      verdict.fault->message +=
          "\nNode by node it is right, so the fault is in running them together.";
    }
    verdict.add_findings(nodes->verdict);
  }

  struct Nodes {
    Verdict verdict;
    bool conclusive = true;
    std::vector<Tensor> outputs;  ///< none if a node failed
  };

  /// Each node is judged on what the backend made of the nodes before it.
  std::optional<Nodes> run_nodes() {
    const Graph& graph = placed_.graph;
    std::vector<Step> steps;
    for (const Node& node : graph.nodes()) {
      std::optional<Step> step =
          compile(program_of(placed_, node, subject_.description.device), node.inputs);
      if (!step) return std::nullopt;
      steps.push_back(std::move(*step));
    }
    Nodes nodes;
    std::vector<Source> values = graph_inputs();
    std::map<ValueId, Tensor> kept;
    for (std::size_t n = 0; n < steps.size(); ++n) {
      const Node& node = graph.nodes()[n];
      steps[n].inputs = picked(values, node.inputs);
      const Execution execution = run_step(steps[n], one_node(steps[n]), true);
      steps[n] = {};
      nodes.verdict.add_findings(execution.verdict);
      nodes.conclusive = nodes.conclusive && execution.verdict.conclusive();
      if (auto& fault = nodes.verdict.fault) {
        fault->message = fmt::format("The first wrong node is {} of {}, {}.\n{}", n + 1,
                                     steps.size(), node.name(), fault->message);
      }
      if (nodes.verdict.fault || execution.outputs.empty()) return nodes;
      for (const Tensor& output : execution.outputs) {
        kept.emplace(values.size(), output);
        values.push_back(source_of(output));
      }
    }
    for (const ValueId id : graph.outputs()) nodes.outputs.push_back(kept.at(id));
    return nodes;
  }

  void run_unfused() {
    std::optional<Nodes> nodes = run_nodes();
    if (!nodes) return;
    Verdict& verdict = verdict_.emplace();
    std::vector<Source> outputs;
    for (const Tensor& output : nodes->outputs) outputs.push_back(source_of(output));
    const TileJudge judge_tile = end_to_end({});
    for (const Tile& tile : outputs.empty() ? std::vector<Tile>{} : reference_.tiling().tiles()) {
      verdict.add_tile(
          judge_tile(tile, tile_of(reference_.inputs(), tile), tile_of(outputs, tile)));
    }
    // What a known issue excused in a node carries on to the end.
    if (!nodes->verdict.needed.empty()) verdict.fault.reset();
    verdict.add_findings(nodes->verdict);
    conclusive_ = verdict.conclusive() || (nodes->conclusive && reference_.is_derived());
    result_.values = std::move(nodes->outputs);
  }

  Result finish() {
    if (!verdict_)
      return {
          .status = Status::skip, .route = result_.route, .message = declined_, .known = avoided_};
    verdict_->needed.merge(avoided_);
    result_.status = verdict_->fault             ? Status::fail
                     : !verdict_->needed.empty() ? Status::known
                     : conclusive_               ? Status::pass
                                                 : Status::inconclusive;
    if (verdict_->fault) {
      result_.cause = verdict_->fault->cause;
      result_.message = verdict_->fault->message;
      result_.maps = std::move(verdict_->fault->maps);
    } else if (result_.status == Status::inconclusive) {
      result_.message = "the bounds would also accept an output of zeros, or one left untouched";
    }
    result_.worst_ratio = verdict_->worst_ratio;
    result_.outputs = std::move(verdict_->outputs);
    result_.known = verdict_->needed;
    result_.reached = verdict_->reached;
    return std::move(result_);
  }

  const Trial& trial_;
  Reference& reference_;
  const Subject& subject_;
  Effort effort_;
  Compilation* kept_;
  Placed placed_;
  std::string declined_;
  std::set<std::string> avoided_;   ///< the known crashes that it went round
  std::optional<Verdict> verdict_;  ///< none while nothing has run
  bool conclusive_ = false;
  Result result_;
};

}  // namespace

Result run_trial(const Trial& trial, Reference& reference, const Subject& subject, Effort effort,
                 Compilation* kept) {
  try {
    return Router(trial, reference, subject, effort, kept).run();
  } catch (const std::exception& error) {
    return {.status = Status::fail, .cause = "error", .message = error.what()};
  }
}

}  // namespace opdiff
