#include "execute/plan.hpp"

#include <fmt/format.h>

#include "backend/operands.hpp"
#include "backend/signature.hpp"
#include "execute/memory.hpp"
#include "graph/op.hpp"
#include "platform/system.hpp"

namespace opdiff {
namespace {

bool fits(const Compilation* kept, const Program& program) {
  const auto same = [](const Node& a, const Node& b) {
    return a.op == b.op && a.inputs == b.inputs;
  };
  return kept != nullptr && kept->executable &&
         std::ranges::equal(kept->graph.nodes(), program.graph.nodes(), same) &&
         kept->executable->resize(program);
}

}  // namespace

RoutePlan::RoutePlan(const Trial& trial, const TestedBackend& tested, Compilation* kept)
    : placed(place(trial, trial.graph)),
      trial_(trial),
      tested_(tested),
      kept_(kept),
      node_names_(trial.node_names) {
  whole = compile_whole();
  if (whole || !lower()) return;
  route = Route::lowered;
  whole = compile_whole();
}

std::optional<CompiledProgram> RoutePlan::compile_whole() {
  if (overwrites_too_soon(placed)) return std::nullopt;
  std::vector<ValueId> inputs;
  for (ValueId id = 0; id < placed.graph.inputs().size(); ++id) inputs.push_back(id);
  return compile(program_of(placed, tested_.description.device), inputs);
}

bool RoutePlan::place_as_view(const Node& node) {
  if (node.op->kind != Op::Kind::movement || node.definition || node.inputs.size() != 1)
    return false;
  const Layout& from = placed.values[node.inputs[0]].layout;
  Placement& to = placed.values[node.outputs[0]];
  // A trial that is about the layout of this result needs a kernel to write it.
  if (to.shares || to.layout != Layout::dense(to.layout.shape) ||
      placed.values[node.inputs[0]].remote) {
    return false;
  }
  const std::optional<Layout> view = node.name() == "reshape" ? reshaped(from, to.layout.shape)
                                     : node.name() == "broadcast"
                                         ? from.broadcast_to(to.layout.shape)
                                         : from.transposed(node.attributes.integers("order"));
  if (view) to.layout = *view;
  return view.has_value();
}

std::optional<std::vector<CompiledProgram>> RoutePlan::compile_nodes(
    std::vector<Skipped>* skipped) {
  std::vector<CompiledProgram> steps;
  for (const Node& node : placed.graph.nodes()) {
    const Program program = program_of(placed, node, tested_.description.device);
    std::optional<CompiledProgram> step = compile(program, node.inputs);
    if (!step && !lacks_memory_ && place_as_view(node))
      step = {.program = program, .is_view = true};
    // The oracle would need more memory still.
    if (!step && (skipped == nullptr || lacks_memory_)) return std::nullopt;
    if (!step) skipped->push_back({node_name(steps.size()), declined});
    steps.push_back(step ? std::move(*step) : CompiledProgram{program});
  }
  const auto runs = [](const CompiledProgram& step) { return step.executable != nullptr; };
  if (std::ranges::none_of(steps, runs)) return std::nullopt;
  return steps;
}

std::string RoutePlan::node_name(std::size_t index) const {
  if (!node_names_.empty()) return node_names_.at(index);
  const auto& nodes = placed.graph.nodes();
  return fmt::format("{} of {}, {}", index + 1, nodes.size(), nodes[index].name());
}

bool RoutePlan::lower() {
  const bool named = !trial_.node_names.empty();
  std::vector<std::size_t> origins;
  const std::optional<Graph> lowered = opdiff::lower(
      trial_, *tested_.backend, tested_.description.device, named ? &origins : nullptr);
  if (!lowered) return false;
  placed = place(trial_, *lowered);
  node_names_.clear();
  for (const std::size_t origin : origins) node_names_.push_back(trial_.node_names.at(origin));
  return true;
}

std::optional<CompiledProgram> RoutePlan::compile(Program program,
                                                  const std::vector<ValueId>& inputs) {
  lacks_memory_ = false;
  if (const std::size_t needed = bytes_needed(program); needed > largest_kept) {
    const std::size_t free =
        tested_.backend->free_memory(program.device).value_or(free_host_memory());
    lacks_memory_ = needed + largest_kept > free;
    if (lacks_memory_) {
      declined = fmt::format("it needs {:.1f} GiB, and {:.1f} GiB is free",
                             static_cast<double>(needed + largest_kept) * 0x1p-30,
                             static_cast<double>(free) * 0x1p-30);
      return std::nullopt;
    }
  }
  const auto would_crash = [&](const std::vector<const KnownIssue*>& issues) {
    return std::ranges::any_of(issues, [&](const KnownIssue* issue) {
      if (!issue->causes.contains(Cause::crash)) return false;
      declined = "the known issue '" + issue->name + "' says that it would crash";
      avoided.insert(issue->name);
      return true;
    });
  };
  if (would_crash(crashes_in_compiling(tested_.known, program))) return std::nullopt;
  if (!tested_.keeps_caches) tested_.backend->clear_caches();
  const CallInProgress call(program);
  Compiled compiled =
      fits(kept_, program) ? std::move(kept_->executable) : tested_.backend->compile(program);
  if (const auto* refusal = std::get_if<Declined>(&compiled)) {
    declined = refusal->reason;
    return std::nullopt;
  }
  CompiledProgram step{std::move(program), std::move(std::get<0>(compiled))};
  step.issues = issues_about(tested_.known, step.program, *step.executable);
  if (would_crash(step.issues)) return std::nullopt;
  for (const ValueId id : inputs) step.remote.push_back(placed.values[id].remote);
  return step;
}

}  // namespace opdiff
