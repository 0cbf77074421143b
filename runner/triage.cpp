#include "runner/triage.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "backend/pool.hpp"
#include "runner/interrupt.hpp"
#include "runner/saved_failure.hpp"
#include "runner/shrinking.hpp"
#include "shrink/kinship.hpp"

namespace opdiff {
namespace {

using Clock = std::chrono::steady_clock;

/// A crash or a hang names no op, so its pile may hold many bugs.
constexpr std::size_t kept_with_op = 100;
constexpr std::size_t kept_without_op = 1000;
constexpr int most_shrunk_of_pile = 8;
constexpr std::chrono::minutes time_for_backend{10};

struct Bug {
  FailureGroup group;
  std::optional<Reduction> reduction;  ///< none if it is too large
  std::optional<Essence> essence;      ///< none if it was not shrunk
  std::size_t nodes = 0;               ///< before shrinking
  std::set<std::string> other_ops;     ///< of the kin that it stands for
};

/// Finds the bugs of one backend.
class Sorter {
 public:
  Sorter(const Options& options, const BackendInfo& info, const Triage::Maker& make)
      : options_(options),
        make_(make),
        runner_(options, info.device_index > 0
                             ? fmt::format("{}:{}", backend_name(info.name), info.device_index)
                             : info.name) {}

  void add(const Triage::Pile& pile) {
    std::vector<std::size_t> causes;
    std::optional<Bug> unshrunk;
    std::int64_t left = pile.count;
    int tried = 0;
    for (const auto& [place, failure] : pile.first) {
      if (tried > 0 && is_out_of_time()) break;
      const Trial trial = make_(failure.entry);
      const Traits traits = traits_of(trial);
      auto cause = std::ranges::find_if(
          causes, [&](std::size_t bug) { return explains(*bugs_[bug].essence, traits); });
      if (cause == causes.end()) {
        if (tried++ >= most_shrunk_of_pile) continue;
        Bug bug = bug_of(trial, failure);
        if (!bug.essence) {
          if (!unshrunk) unshrunk = std::move(bug);
          continue;
        }
        cause = causes.insert(causes.end(), place_of(std::move(bug)));
      }
      ++bugs_[*cause].group.count;
      --left;
    }
    if (causes.empty()) bugs_.push_back(std::move(*unshrunk));
    (causes.empty() ? bugs_.back() : bugs_[causes[0]]).group.count += left;
  }

  /// With each family of bugs made one.
  std::vector<Bug> finish() {
    for (std::size_t i = 0; i < bugs_.size(); ++i) {
      const auto is_other = [&](const Bug& bug) {
        return !bug.essence || !bugs_[i].essence || !are_kin(*bugs_[i].essence, *bug.essence);
      };
      const auto later = bugs_.begin() + static_cast<std::ptrdiff_t>(i) + 1;
      if (static_cast<std::size_t>(std::count_if(later, bugs_.end(), std::not_fn(is_other))) + 1 <
          least_family) {
        continue;
      }
      const auto kin = std::stable_partition(later, bugs_.end(), is_other);
      for (const Bug& bug : std::span(kin, bugs_.end())) {
        bugs_[i].group.count += bug.group.count;
        bugs_[i].other_ops.insert(fmt::format("{}", fmt::join(bug.essence->needs.ops, "+")));
      }
      bugs_.erase(kin, bugs_.end());
    }
    return std::move(bugs_);
  }

 private:
  bool is_out_of_time() const {
    return options_.no_shrink || interruption() != 0 || Clock::now() > deadline_;
  }

  Bug bug_of(const Trial& trial, const FailureGroup& failure) {
    Bug bug{.group = failure, .nodes = trial.graph.nodes().size()};
    if (is_too_large(trial.graph)) return bug;
    const Draft draft = draft_of(trial);
    const Reduction& reduction = bug.reduction.emplace(
        is_out_of_time()
            ? Reduction{draft, failure.result}
            : reduce(draft, failure.result, runner_, options_.timeout, options_.command == "fuzz"));
    if (reduction.is_shrunk) bug.essence = essence_of(reduction.draft, reduction.result);
    return bug;
  }

  std::size_t place_of(Bug bug) {
    const auto same = std::ranges::find_if(bugs_, [&](const Bug& other) {
      return other.essence && is_same_bug(*other.essence, *bug.essence);
    });
    if (same != bugs_.end()) return same - bugs_.begin();
    bugs_.push_back(std::move(bug));
    return bugs_.size() - 1;
  }

  const Options& options_;
  const Triage::Maker& make_;
  CandidateRunner runner_;
  Clock::time_point deadline_ = Clock::now() + time_for_backend;
  std::vector<Bug> bugs_;
};

std::string nodes_text(std::size_t count) {
  return fmt::format("{} node{}", count, count == 1 ? "" : "s");
}

/// Such as "matmul(a f32[2x2], b f32[2x2])". Inputs that are read again go by their names.
std::string graph_text(const Draft& draft) {
  std::set<std::size_t> named;
  std::vector<std::string> steps;
  for (const Draft::Step& step : draft.steps) {
    std::vector<std::string> operands;
    for (const Draft::Ref& ref : step.operands) {
      operands.push_back(ref.step ? fmt::format("node {}", *ref.step + 1)
                                  : draft.inputs[ref.index].name);
      if (ref.step || !named.insert(ref.index).second) continue;
      const Tensor& values = draft.inputs[ref.index].values;
      operands.back() += " " + to_string(Type{values.dtype(), values.shape()});
    }
    steps.push_back(fmt::format("{}({})", step.op, fmt::join(operands, ", ")));
  }
  return fmt::format("{}", fmt::join(steps, ", then "));
}

/// What shrinking has found, in lines that follow the failure's own message.
std::string findings_text(const Bug& bug) {
  if (!bug.reduction) return "\nIt is too large to shrink, or to save with its values.";
  const Reduction& reduction = *bug.reduction;
  if (!reduction.fails_alone)
    return "\nAlone in a new process it passes, so it needs earlier calls, or a race.";
  if (!reduction.is_shrunk) return "";
  const std::size_t nodes = reduction.draft.steps.size();
  std::string text =
      fmt::format("\nShrunk{} to {}{}.", bug.nodes > nodes ? " from " + nodes_text(bug.nodes) : "",
                  nodes <= 4 ? graph_text(reduction.draft) : nodes_text(nodes),
                  reduction.is_minimal ? "" : ", when the budget ran out");
  if (!reduction.only_when.empty()) text += "\n" + reduction.only_when;
  if (reduction.result.message != bug.group.result.message) {
    text += "\n  ";
    for (const char letter : reduction.result.message)
      text += letter == '\n' ? "\n  " : std::string(1, letter);
  }
  if (!bug.other_ops.empty())
    text += fmt::format("\nIt is the same with {}.", fmt::join(bug.other_ops, ", "));
  return text;
}

FailureNotes notes_of(const Reduction& reduction, const BackendInfo& info, const Options& options) {
  FailureNotes notes{info,
                     options.plugins,
                     options.settings,
                     options.tolerance,
                     options.reference == info.name ? "" : options.reference,
                     options.timeout,
                     options.seed,
                     reduction.result,
                     reduction.only_when,
                     reduction.fails_alone};
  std::erase_if(notes.settings, [&](const std::string& setting) {
    return !is_setting_of(setting, info.name) && !is_setting_of(setting, notes.reference);
  });
  return notes;
}

}  // namespace

void Triage::add(const Entry& entry, const Answers& answers) {
  for (const auto& [backend, answer] : answers) {
    const Result& result = answer.result;
    if (!is_failure(result.status)) continue;
    Pile& pile = piles_[backend][symptom_of(result)];
    ++pile.count;
    FailureGroup& failure = pile.first[entry.place];
    failure.entry = entry;
    failure.result = {.status = result.status,
                      .route = result.route,
                      .worst_ratio = result.worst_ratio,
                      .cause = result.cause,
                      .op = result.op,
                      .message = result.message,
                      .libraries = result.libraries,
                      .known = result.known};
    if (pile.first.begin()->first == entry.place) failure.result.artifacts = result.artifacts;
    for (const auto& [other, theirs] : answers) {
      if (theirs.result.status == Status::pass) failure.right_on.push_back(other);
    }
    if (pile.first.size() > (result.op.empty() ? kept_without_op : kept_with_op))
      pile.first.erase(std::prev(pile.first.end()));
  }
}

void Triage::finish(Run& run, RunTally& tally, const Options& options, const Maker& make) const {
  for (const auto& [backend, piles] : piles_) {
    const BackendInfo& info = tally.infos[backend];
    if (!options.no_shrink && interruption() == 0)
      fmt::print(stderr, "Shrinking the failures of {}.\n", info.name);
    Sorter sorter(options, info, make);
    for (const auto& entry : piles) sorter.add(entry.second);
    auto& failures = tally.backends.at(backend).failures;
    failures.clear();
    for (Bug& bug : sorter.finish()) {
      FailureGroup& group = bug.group;
      group.result.message += findings_text(bug);
      Json fields{{"message", group.result.message}, {"alike", group.count}};
      if (bug.reduction) fields["nodes"] = bug.reduction->draft.steps.size();
      auto folder =
          std::filesystem::path(options.out) / plain_file_name(info.name + "-" + group.entry.id);
      if (!options.out.empty() && bug.reduction) {
        folder =
            save_failure(bug.reduction->draft, notes_of(*bug.reduction, info, options), folder);
        fields["replay"] = folder.string();
        group.result.message += "\nsaved: " + replay_command_line(options, folder.string());
      } else if (!options.out.empty()) {
        save_artifacts(group.result, folder);
      }
      run.report().amend(group.entry.place, info.name, fields);
      failures.emplace(std::pair(group.entry.id, group.result.cause), std::move(group));
    }
  }
}

}  // namespace opdiff
