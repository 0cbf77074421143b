#include "shrink/triage.hpp"

#include <fmt/ranges.h>

#include <chrono>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Clock = std::chrono::steady_clock;

/// A crash or a hang names no op, so its bucket may hold many bugs.
constexpr std::size_t kept_with_op = 100;
constexpr std::size_t kept_without_op = 1000;
constexpr int most_shrunk_of_bucket = 8;
constexpr std::chrono::minutes time_for_backend{10};

/// Finds the bugs of one backend.
class Sorter {
 public:
  explicit Sorter(const Shrinking& shrinking) : shrinking_(shrinking) {}

  void add(const Triage::Bucket& bucket) {
    std::vector<std::size_t> causes;
    std::optional<Bug> unshrunk;
    std::int64_t left = bucket.count;
    int tried = 0;
    for (const auto& [place, failure] : bucket.first) {
      if (tried > 0 && is_out_of_time()) break;
      const Trial trial = shrinking_.make(failure.entry);
      const Traits traits = traits_of(trial);
      auto cause = std::ranges::find_if(
          causes, [&](std::size_t bug) { return explains(*bugs_[bug].signature, traits); });
      if (cause == causes.end()) {
        if (tried++ >= most_shrunk_of_bucket) continue;
        Bug bug = bug_of(trial, failure);
        if (!bug.signature) {
          if (!unshrunk) unshrunk = std::move(bug);
          continue;
        }
        cause = causes.insert(causes.end(), place_of(std::move(bug)));
      }
      ++bugs_[*cause].count;
      --left;
    }
    if (causes.empty()) bugs_.push_back(std::move(*unshrunk));
    (causes.empty() ? bugs_.back() : bugs_[causes[0]]).count += left;
  }

  /// With each family of bugs made one.
  std::vector<Bug> finish() {
    for (std::size_t i = 0; i < bugs_.size(); ++i) {
      const auto is_other = [&](const Bug& bug) {
        return !bug.signature || !bugs_[i].signature ||
               !may_share_code(*bugs_[i].signature, *bug.signature);
      };
      const auto later = bugs_.begin() + static_cast<std::ptrdiff_t>(i) + 1;
      if (static_cast<std::size_t>(std::count_if(later, bugs_.end(), std::not_fn(is_other))) + 1 <
          least_family) {
        continue;
      }
      const auto family = std::stable_partition(later, bugs_.end(), is_other);
      for (const Bug& bug : std::span(family, bugs_.end())) {
        bugs_[i].count += bug.count;
        bugs_[i].other_ops.insert(fmt::format("{}", fmt::join(bug.signature->needs.ops, "+")));
      }
      bugs_.erase(family, bugs_.end());
    }
    return std::move(bugs_);
  }

 private:
  bool is_out_of_time() const { return !shrinking_.may_shrink() || Clock::now() > deadline_; }

  Bug bug_of(const Trial& trial, const Failure& failure) {
    Bug bug{.first = failure, .nodes = trial.graph.nodes().size()};
    if (failure.result.ran_own_file || is_too_large(trial.graph)) return bug;
    const MaterialisedTrial materialised = materialise(trial);
    const Reduction& reduction = bug.reduction.emplace(
        is_out_of_time() ? Reduction{materialised, failure.result}
                         : reduce(materialised, failure.result, shrinking_.run, shrinking_.timeout,
                                  shrinking_.renames_inputs));
    if (reduction.is_shrunk) bug.signature = bug_signature(reduction.trial, reduction.result);
    return bug;
  }

  std::size_t place_of(Bug bug) {
    const auto same = std::ranges::find_if(bugs_, [&](const Bug& other) {
      return other.signature && is_same_bug(*other.signature, *bug.signature);
    });
    if (same != bugs_.end()) return same - bugs_.begin();
    bugs_.push_back(std::move(bug));
    return bugs_.size() - 1;
  }

  const Shrinking& shrinking_;
  Clock::time_point deadline_ = Clock::now() + time_for_backend;
  std::vector<Bug> bugs_;
};

std::string nodes_text(std::size_t count) {
  return fmt::format("{} node{}", count, count == 1 ? "" : "s");
}

/// Such as "matmul(a f32[2x2], b f32[2x2])". Inputs that are read again go by their names.
std::string graph_text(const MaterialisedTrial& materialised) {
  std::set<std::size_t> named;
  std::vector<std::string> steps;
  for (const MaterialisedTrial::Step& step : materialised.steps) {
    std::vector<std::string> operands;
    for (const MaterialisedTrial::Ref& ref : step.operands) {
      operands.push_back(ref.step ? fmt::format("node {}", *ref.step + 1)
                                  : materialised.inputs[ref.index].name);
      if (ref.step || !named.insert(ref.index).second) continue;
      const Tensor& values = materialised.inputs[ref.index].values;
      operands.back() += " " + to_string(Type{values.dtype(), values.shape()});
    }
    steps.push_back(fmt::format("{}({})", step.op, fmt::join(operands, ", ")));
  }
  return fmt::format("{}", fmt::join(steps, ", then "));
}

}  // namespace

std::string findings_text(const Bug& bug) {
  if (bug.first.result.ran_own_file) return "";
  if (!bug.reduction) return "\nIt is too large to shrink, or to save with its values.";
  const Reduction& reduction = *bug.reduction;
  if (!reduction.fails_alone)
    return "\nAlone in a new process it passes, so it needs earlier calls, or a race.";
  if (!reduction.is_shrunk) return "";
  const std::size_t nodes = reduction.trial.steps.size();
  std::string text =
      fmt::format("\nShrunk{} to {}{}.", bug.nodes > nodes ? " from " + nodes_text(bug.nodes) : "",
                  nodes <= 4 ? graph_text(reduction.trial) : nodes_text(nodes),
                  reduction.is_minimal ? "" : ", when the budget ran out");
  if (!reduction.only_when.empty()) text += "\n" + reduction.only_when;
  if (reduction.result.message != bug.first.result.message)
    text += indented("\n" + reduction.result.message);
  if (!bug.other_ops.empty())
    text += fmt::format("\nIt is the same with {}.", fmt::join(bug.other_ops, ", "));
  return text;
}

void Triage::add(Failure failure) {
  Result& result = failure.result;
  const std::size_t kept = result.op.empty() ? kept_without_op : kept_with_op;
  const std::int64_t place = failure.entry.place;
  Bucket& bucket = buckets_[symptom_of(result)];
  ++bucket.count;
  result.outputs = {};
  result.maps = {};
  result.graph = {};
  if (!bucket.first.empty() && bucket.first.begin()->first < place) result.artifacts = {};
  bucket.first[place] = std::move(failure);
  if (bucket.first.size() > kept) bucket.first.erase(std::prev(bucket.first.end()));
}

std::vector<Bug> Triage::bugs(const Shrinking& shrinking) const {
  Sorter sorter(shrinking);
  for (const auto& entry : buckets_) sorter.add(entry.second);
  return sorter.finish();
}

}  // namespace opdiff
