#include "execute/execution.hpp"

#include <fmt/format.h>

#include <string_view>

#include "backend/operands.hpp"
#include "backend/signature.hpp"
#include "platform/own_work.hpp"
#include "tensor/number.hpp"

namespace opdiff {
namespace {

std::size_t digest(const std::vector<Tensor>& tensors) {
  std::size_t result = 0;
  for (const Tensor& tensor : tensors) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.storage().data()),
                                 tensor.storage().size());
    result = (result * 31) + std::hash<std::string_view>{}(bytes);
  }
  return result;
}

/// Puts the tiles of the outputs together.
class Collector {
 public:
  Collector(const Graph& graph, const Tiling& tiling)
      : graph_(graph), tiling_(tiling), bytes_(graph.outputs().size()) {}

  void add(const Tile& tile, const std::vector<Tensor>& outputs) {
    if (tiling_.is_whole()) {
      whole_ = outputs;
      return;
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Type& type = graph_.type(graph_.outputs()[i]);
      if (tile.first > 0 && !tiling_.splits(type.shape)) continue;
      bytes_[i].reserve(element_count(type.shape) * size_of(type.dtype));
      bytes_[i].insert(bytes_[i].end(), outputs[i].storage().begin(), outputs[i].storage().end());
    }
  }

  std::vector<Tensor> finish() {
    if (tiling_.is_whole()) return std::move(whole_);
    std::vector<Tensor> tensors;
    for (std::size_t i = 0; i < bytes_.size(); ++i) {
      const Type& type = graph_.type(graph_.outputs()[i]);
      tensors.emplace_back(type.dtype, Layout::dense(type.shape), std::move(bytes_[i]));
    }
    return tensors;
  }

 private:
  const Graph& graph_;
  const Tiling& tiling_;
  std::vector<std::vector<std::byte>> bytes_;
  std::vector<Tensor> whole_;
};

class Executor {
 public:
  Executor(const CompiledProgram& step, const TestedBackend& tested, const Tiling& tiling,
           const TileJudge& judge_tile)
      : step_(step),
        tiling_(tiling),
        judge_tile_(judge_tile),
        memory_(*tested.backend, step.program, tiling, step.remote,
                tested.description.peer.value_or(Description::Peer{}).device) {}

  /// Runs once, and judges. `digests` gets one hash for each tile.
  Verdict run(Memory::Gaps gaps, std::vector<std::size_t>* digests, Collector* collector) {
    memory_.load(step_.inputs, gaps);
    {
      const CallInProgress call(step_.program, step_.executable.get());
      step_.executable->run(memory_.buffers());
    }
    Verdict verdict;
    own_work_state().tiles = tiling_.tiles().size();
    for (const Tile& tile : tiling_.tiles()) {
      own_work_state().tiles_done = &tile - tiling_.tiles().data();
      std::optional<Fault> stray;
      const std::vector<Tensor> outputs = memory_.outputs(tile, stray);
      const std::vector<Tensor> inputs = tile_of(step_.inputs, tile);
      memory_.check_inputs(tile, inputs, stray);
      if (!verdict.fault) verdict.fault = stray;
      verdict.add_tile(judge_tile_(tile, inputs, outputs));
      if (digests != nullptr) digests->push_back(digest(outputs));
      if (collector != nullptr) collector->add(tile, outputs);
    }
    own_work_state().tiles = 0;
    return verdict;
  }

  /// A NaN that goes away when zeros surround the inputs came from there. So did any wrong value
  /// that goes away, where 4 bits hold no NaN.
  void look_for_poison(Fault& fault) {
    const bool is_special = fault.cause == Cause::wrong_special_value;
    if (!(is_special || (fault.cause == Cause::beyond_bound && has(is_packed))) ||
        !tiling_.is_whole()) {
      return;
    }
    const std::optional<Fault> again = run(Memory::Gaps::zeros, nullptr, nullptr).fault;
    if (again && (!is_special || again->message == fault.message)) return;
    fault = {Cause::poison_read,
             "The result depends on memory outside its inputs. " + fault.message,
             std::move(fault.maps)};
  }

  /// Where the poison is a likely value, it may hide an element that is never written, or a stray
  /// read or write. Two poisons cannot both do that.
  bool needs_other_poison() const { return tiling_.is_whole() && has(lacks_poison); }

 private:
  bool has(bool (*is)(DType)) const {
    return std::ranges::any_of(locate(step_.program),
                               [&](const auto& entry) { return is(entry.second.dtype); });
  }

  const CompiledProgram& step_;
  const Tiling& tiling_;
  const TileJudge& judge_tile_;
  Memory memory_;
};

void run_all(const CompiledProgram& step, const TestedBackend& tested, const Reference& reference,
             const TileJudge& judge_tile, bool keep_outputs, Execution& execution) {
  const int runs = reference.trial().runs;
  Executor executor(step, tested, reference.tiling(), judge_tile);
  Collector collector(step.program.graph, reference.tiling());
  Verdict& verdict = execution.verdict;
  std::vector<std::size_t> first;
  verdict = executor.run(Memory::Gaps::poison, runs > 1 ? &first : nullptr,
                         keep_outputs ? &collector : nullptr);
  if (keep_outputs) execution.outputs = collector.finish();
  if (!verdict.fault && executor.needs_other_poison())
    verdict.add_findings(executor.run(Memory::Gaps::swapped, nullptr, nullptr));
  if (verdict.fault) return executor.look_for_poison(*verdict.fault);
  for (int run = 2; run <= runs && !verdict.fault; ++run) {
    std::vector<std::size_t> later;
    const Verdict again = executor.run(Memory::Gaps::poison, &later, nullptr);
    if (later != first && tested.description.contract.deterministic) {
      verdict.fault = {Cause::runs_differ,
                       fmt::format("Run {} gave other bits than run 1, on the same inputs.", run)};
    }
    verdict.add_findings(again);
  }
}

}  // namespace

std::vector<Tensor> tile_of(const std::vector<Source>& sources, const Tile& tile) {
  std::vector<Tensor> tensors;
  tensors.reserve(sources.size());
  for (const Source& source : sources) tensors.push_back(source(tile));
  return tensors;
}

Execution execute(const CompiledProgram& step, const TestedBackend& tested,
                  const Reference& reference, const TileJudge& judge_tile, bool keep_outputs) {
  Execution execution;
  try {
    run_all(step, tested, reference, judge_tile, keep_outputs, execution);
  } catch (const Unjudged&) {
    throw;
  } catch (const std::exception& error) {
    execution.verdict.fault = fault_of(error);
  }
  // They may hold poison, for which the nodes that read them would be blamed.
  if (excuse(step.issues, execution.verdict)) execution.outputs.clear();
  return execution;
}

}  // namespace opdiff
