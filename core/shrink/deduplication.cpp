#include "shrink/deduplication.hpp"

#include <algorithm>

#include "graph/op.hpp"

namespace opdiff {
namespace {

void add_ops(const Graph& graph, std::set<std::string>& ops) {
  for (const Node& node : graph.nodes()) {
    ops.insert(node.name());
    if (node.definition) add_ops(*node.definition, ops);
  }
}

/// One wrong address shows as any of several causes, by what happens to lie there.
std::string cause_class(const BugSignature& signature) {
  const Symptom& symptom = signature.symptom;
  const bool ended = symptom.cause == Cause::crash || symptom.cause == Cause::timeout ||
                     symptom.cause == Cause::error;
  return !ended && signature.needs.kinds.contains("layout")
             ? ""
             : to_string(symptom.cause) + symptom.detail;
}

}  // namespace

Traits traits_of(const Trial& trial) {
  Traits traits;
  add_ops(trial.graph, traits.ops);
  for (const auto* places : {&trial.inputs, &trial.outputs}) {
    for (const Placement& place : *places) {
      if (place.layout != Layout::dense(place.layout.shape)) traits.kinds.insert("layout");
      if (place.remote) traits.kinds.insert("device");
      if (place.shares) traits.kinds.insert("shared");
    }
  }
  if (std::ranges::any_of(trial.graph.types(), is_other_float, &Type::dtype))
    traits.kinds.insert("dtype");
  if (trial.runs > 1 || trial.threads > 0 || trial.twin) traits.kinds.insert("repeat");
  return traits;
}

BugSignature bug_signature(const MaterialisedTrial& shrunk, const Result& result) {
  const Trial trial = trial_of(shrunk);
  const Graph& graph = trial.graph;
  BugSignature signature{symptom_of(result), {{}, traits_of(trial).kinds}, result.libraries};
  for (const Node& node : graph.nodes()) signature.needs.ops.insert(node.name());
  signature.elementwise = std::ranges::all_of(
      graph.nodes(), [](const Node& node) { return node.op->kind == Op::Kind::elementwise; });
  signature.needs_many_elements = std::ranges::any_of(
      graph.types(), [](const Type& type) { return element_count(type.shape) > 1; });
  return signature;
}

bool explains(const BugSignature& signature, const Traits& traits) {
  return std::ranges::includes(traits.ops, signature.needs.ops) &&
         std::ranges::includes(traits.kinds, signature.needs.kinds);
}

bool is_same_bug(const BugSignature& a, const BugSignature& b) {
  return a.needs.ops == b.needs.ops && a.needs.kinds == b.needs.kinds &&
         cause_class(a) == cause_class(b);
}

bool may_share_code(const BugSignature& a, const BugSignature& b) {
  // Functions that are wrong for a plain value are each wrong in a way of their own.
  const auto is_arithmetic = [](const BugSignature& e) {
    return (e.symptom.cause == Cause::beyond_bound ||
            e.symptom.cause == Cause::wrong_special_value) &&
           e.needs.kinds.empty() && e.needs.ops.size() == 1 &&
           !(e.elementwise && e.needs_many_elements);
  };
  return !is_arithmetic(a) && !is_arithmetic(b) && a.needs.kinds == b.needs.kinds &&
         a.elementwise == b.elementwise && a.libraries == b.libraries &&
         cause_class(a) == cause_class(b);
}

}  // namespace opdiff
