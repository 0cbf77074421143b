#include "execute/check.hpp"

#include <fmt/format.h>

#include "execute/attempt.hpp"
#include "execute/model.hpp"

namespace opdiff {
namespace {

/// `run_trial`, with its calls counted in `result`.
Result run_further(const Trial& trial, Reference& reference, const TestedBackend& tested,
                   Effort effort, Compilation* kept, Result& result) {
  Result further = run_trial(trial, reference, tested, effort, kept);
  for (const auto& [name, calls] : further.known_calls) result.known_calls[name].merge(calls);
  further.known_calls = result.known_calls;
  return further;
}

/// Runs the same values dense and from the host, and notes how far the results are apart.
void add_control(Reference& reference, const TestedBackend& tested, Result& result) {
  const Trial& trial = reference.trial();
  const Trial dense = plain_trial(trial.id, trial.graph, Fill::zeros);
  Result control = run_further(dense, reference, tested, Effort::outputs_only, nullptr, result);
  if (control.status == Status::fail && result.status != Status::fail) {
    // Known issues and the first wrong node need each node judged.
    if (tested.backend->healthy())
      control = run_further(dense, reference, tested, Effort::every_node, nullptr, result);
    if (control.status == Status::fail) {
      control.message = "In the control, which is dense and fed from the host:\n" + control.message;
      result = std::move(control);
      return;
    }
  }
  if (control.values.empty() || result.values.empty()) return;
  result.control = distance_between(result.values, control.values);
  if (result.status == Status::fail && control.status == Status::pass) {
    result.message +=
        "\nThe same values pass when they are dense, in buffers of their own, and fed from the "
        "host.";
  }
}

/// Runs the twin and then the trial again, so that each follows the other. False if one fails.
bool add_twin(Reference& reference, const TestedBackend& tested, Compilation* kept,
              Result& result) {
  const Trial& twin = *reference.trial().twin;
  Reference other(twin, reference.tolerance());
  for (Reference* next : {&other, &reference}) {
    Result later = run_further(next->trial(), *next, tested, Effort::every_node, kept, result);
    if (later.status != Status::fail) {
      result.known.merge(later.known);
      if (later.status == Status::known && result.status == Status::pass)
        result.status = Status::known;
      continue;
    }
    const Trial& before = next == &other ? reference.trial() : twin;
    later.message =
        fmt::format("In {}, run just after {}:\n{}", next->trial().id, before.id, later.message);
    result = std::move(later);
    return false;
  }
  return true;
}

}  // namespace

Result check(Reference& reference, const TestedBackend& tested) {
  const Trial& trial = reference.trial();
  auto* runtime = dynamic_cast<ModelRuntime*>(tested.backend);
  if (trial.model && runtime != nullptr && reference.is_derived())
    return run_model(reference, *runtime, tested);
  const std::optional<Description::Peer>& peer = tested.description.peer;
  const bool crosses = std::ranges::any_of(trial.inputs, &Placement::remote);
  if (crosses && !peer) return {.message = "it has no second device to cross from"};
  if (trial.threads > 0 && !tested.backend->set_threads(trial.threads)) {
    return {.message = "it has no thread count to vary"};
  }
  Compilation compilation;
  Compilation* kept = trial.twin_is_resized ? &compilation : nullptr;
  // Twins test the caches, so they start with empty ones and then share them.
  std::optional<TestedBackend> caching;
  if (trial.twin) {
    tested.backend->clear_caches();
    caching.emplace(tested).keeps_caches = true;
  }
  Result result =
      run_trial(trial, reference, caching ? *caching : tested, Effort::every_node, kept);
  if (result.status != Status::skip && tested.backend->healthy()) {
    if (crosses && peer) result.crossed = peer->note;
    const bool twin_failed =
        caching && result.status != Status::fail && !add_twin(reference, *caching, kept, result);
    if (!twin_failed && !is_plain(trial) && !result.values.empty())
      add_control(reference, tested, result);
  }
  if (trial.threads > 0) tested.backend->set_threads(0);
  if (result.status == Status::fail && result.graph.boxes.empty()) result.graph = sketch_of(trial);
  return result;
}

}  // namespace opdiff
