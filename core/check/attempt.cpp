#include "check/attempt.hpp"

#include <fmt/format.h>

#include <fstream>

#include "graph/rebuild.hpp"

namespace opdiff {
namespace {

std::size_t free_host_memory() {
  std::ifstream info("/proc/meminfo");
  std::size_t kibibytes = 0;
  for (std::string word; info >> word && word != "MemAvailable:";) {
  }
  return info >> kibibytes ? kibibytes << 10 : SIZE_MAX;
}

bool fits(const Compilation* kept, const Program& program) {
  const auto same = [](const Node& a, const Node& b) {
    return a.op == b.op && a.inputs == b.inputs;
  };
  return kept != nullptr && kept->executable &&
         std::ranges::equal(kept->graph.nodes(), program.graph.nodes(), same) &&
         kept->executable->resize(program);
}

}  // namespace

bool Attempt::lower_graph() {
  const bool named = !trial.node_names.empty();
  std::vector<std::size_t> origins;
  const std::optional<Graph> lowered =
      lower(trial, *subject.backend, subject.description.device, named ? &origins : nullptr);
  if (!lowered) return false;
  placed = place(trial, *lowered);
  node_names.clear();
  for (const std::size_t origin : origins) node_names.push_back(trial.node_names.at(origin));
  return true;
}

std::optional<Step> Attempt::compile(Program program, const std::vector<ValueId>& inputs) {
  lacks_memory = false;
  if (const std::size_t needed = bytes_needed(program); needed > largest_kept) {
    const std::size_t free =
        subject.backend->free_memory(program.device).value_or(free_host_memory());
    lacks_memory = needed + largest_kept > free;
    if (lacks_memory) {
      declined = fmt::format("it needs {:.1f} GiB, and {:.1f} GiB is free",
                             static_cast<double>(needed + largest_kept) * 0x1p-30,
                             static_cast<double>(free) * 0x1p-30);
      return std::nullopt;
    }
  }
  const auto would_crash = [&](const std::vector<const KnownIssue*>& issues) {
    return std::ranges::any_of(issues, [&](const KnownIssue* issue) {
      if (std::ranges::count(issue->causes, "crash") == 0) return false;
      declined = "the known issue '" + issue->name + "' says that it would crash";
      avoided.insert(issue->name);
      return true;
    });
  };
  if (would_crash(crashes_in_compiling(subject.known, program))) return std::nullopt;
  if (!subject.keeps_caches) subject.backend->clear_caches();
  Compiled compiled =
      fits(kept, program) ? std::move(kept->executable) : subject.backend->compile(program);
  if (const auto* refusal = std::get_if<Declined>(&compiled)) {
    declined = refusal->reason;
    return std::nullopt;
  }
  Step step{std::move(program), std::move(std::get<0>(compiled))};
  step.issues = issues_about(subject.known, step.program, *step.executable);
  if (would_crash(step.issues)) return std::nullopt;
  for (const ValueId id : inputs) step.remote.push_back(placed.values[id].remote);
  return step;
}

Execution Attempt::run(const Step& step, const TileJudge& judge_tile, bool keep_outputs) {
  Execution execution = execute(step, subject, reference, judge_tile, keep_outputs);
  if (const std::string library = step.executable->library(); !library.empty()) {
    result.libraries.insert(library);
  }
  for (const KnownIssue* issue : step.issues) {
    const bool needed = execution.verdict.needed.contains(issue->name);
    if (needed || execution.verdict.reached.contains(issue->name))
      result.known_calls[issue->name].merge({1, needed ? 1 : 0});
  }
  if (auto& fault = execution.verdict.fault) {
    const auto& nodes = step.program.graph.nodes();
    if (nodes.size() == 1) result.op = nodes[0].name();
    if (nodes.size() <= 4)
      fault->message += "\ncall: " + signature_of(step.program, *step.executable);
    result.artifacts = step.executable->artifacts();
  }
  return execution;
}

std::vector<Source> Attempt::graph_inputs() const {
  std::vector<Source> sources = reference.inputs();
  for (const Graph::Input& input : std::span(placed.graph.inputs()).subspan(sources.size())) {
    if (input.constant) sources.push_back(source_of(*input.constant));
  }
  return sources;
}

Source Attempt::source_of(const Tensor& tensor) const {
  return [&tiling = reference.tiling(), tensor](const Tile& tile) {
    return tiling.part(tensor, tile);
  };
}

}  // namespace opdiff
