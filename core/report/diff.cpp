#include "report/diff.hpp"

#include <fmt/ranges.h>

#include "report/json.hpp"
#include "tensor/text.hpp"
#include "trial/selection.hpp"

namespace opdiff {
namespace {

/// In the order of printing, so that the worst stands last, beside the totals.
enum Change : std::uint8_t { added, fixed, changed, less_accurate, unjudged, broken };
constexpr std::array<const char*, 6> change_names{
    "newly judged", "fixed", "changed", "less accurate", "no longer judged", "newly failing"};

constexpr std::size_t listed_of_a_group = 5;
/// The median of fewer elements says little.
constexpr std::int64_t elements_for_a_median = 32;

/// What is compared of a result.
struct Digest {
  Status status = Status::skip;
  Cause cause = Cause::none;
  std::string why;  ///< the first line of its message, or the known issues that it needed
  double ratio = 0;
  double median_ulp = 0;
  std::optional<double> swept_ulp;
  std::uint64_t swept_beyond = 0;
  std::uint64_t values = 0;
  std::set<std::string> skipped;  ///< nodes
  std::set<std::string> outputs;  ///< those that have names, as in `judge`

  bool judged() const { return is_judged(status); }
  /// A sweep's shard, or one that was cut short, may have the id of the whole.
  bool covers_less_than(const Digest& other) const { return values < other.values; }
};

Digest digest_of(const Record& record) {
  Digest digest{record.status, record.cause, first_line(record.message),
                std::fmax(record.worst_ratio, 0)};
  if (digest.status == Status::known) digest.why = fmt::to_string(fmt::join(record.known, ", "));
  for (const Statistics& output : record.outputs) {
    if (!output.name.empty()) digest.outputs.insert(output.name);
    if (output.count >= elements_for_a_median)
      digest.median_ulp = std::max(digest.median_ulp, output.errors.back().median.value_or(0));
  }
  if (const auto& sweep = record.sweep) {
    if (sweep->peak.ulps >= 0) digest.swept_ulp = sweep->peak.ulps;
    digest.swept_beyond = sweep->rejected + sweep->excused;
    digest.values = sweep->values;
  }
  for (const Skipped& skipped : record.skipped) digest.skipped.insert(skipped.node);
  if (digest.status == Status::partial && digest.skipped.empty()) digest.skipped.emplace();
  return digest;
}

struct Side {
  Outcome outcome;
  Head head;
  /// By backend, id, and which of those it is, should a report hold one twice.
  std::map<std::tuple<std::string, TrialId, int>, Digest> results;
  std::set<std::string> backends;  ///< those that ran, of those that are compared
};

Side read_side(const std::string& file, const Named& named) {
  const auto is_compared = [&](const std::string& backend) {
    return named.backends.empty() || std::ranges::count(named.backends, backend) > 0;
  };
  const TrialFilter filter{named.filters};
  Side side{Outcome({named})};
  side.head = read_report(file, [&](const Record& record) {
    if (!filter.takes(record.id) || !is_compared(record.backend)) return;
    side.outcome.add(record);
    side.backends.insert(record.backend);
    int copy = 0;
    while (side.results.contains({record.backend, record.id, copy})) ++copy;
    require(copy < 100, "it has {} on {} more than 100 times", printable(record.id.text()),
            printable(record.backend));
    side.results[{record.backend, record.id, copy}] = digest_of(record);
  });
  for (const BackendSummary& backend : side.head.backends) {
    if (backend.ran() && is_compared(backend.name)) side.backends.insert(backend.name);
  }
  return side;
}

std::string size_text(double x) { return x >= 1e308 ? "inf" : fmt::format("{:.4g}", x); }

/// Another order of summation moves errors a little either way, so small steps are not reported.
/// A sweep has no such luck: it tries the same inputs on a function of one element.
std::optional<std::string> loss_of_accuracy(const Digest& before, const Digest& now) {
  const auto step = [](const char* what, double from, double to) {
    return fmt::format("{} {} -> {}", what, size_text(from), size_text(to));
  };
  if (before.swept_ulp && now.swept_ulp) {
    if (*now.swept_ulp > *before.swept_ulp * 1.001)
      return step("largest ULP error", *before.swept_ulp, *now.swept_ulp);
    if (now.swept_beyond > before.swept_beyond)
      return fmt::format("inputs beyond the contract {} -> {}", before.swept_beyond,
                         now.swept_beyond);
  }
  if (now.ratio > std::max(1.5 * before.ratio, before.ratio + 0.05))
    return step("error over bound", before.ratio, now.ratio);
  // This also shows where the bound grew with the error, as under a looser contract.
  if (now.median_ulp > std::max(2 * before.median_ulp, 1.0))
    return step("median ULP error", before.median_ulp, now.median_ulp);
  return std::nullopt;
}

using Changed = std::pair<Change, std::string>;

/// Either may be absent.
std::optional<Changed> compare(const Digest* before, const Digest* now, bool same_data) {
  if (now == nullptr) return Changed{before->judged() ? unjudged : changed, ""};
  const bool failed = before != nullptr && is_failure(before->status);
  if (is_failure(now->status) && !failed) return Changed{broken, now->why};
  if (before == nullptr) return Changed{now->judged() ? added : changed, now->why};
  if (before->judged() != now->judged()) return Changed{now->judged() ? added : unjudged, now->why};
  if (now->judged() && now->covers_less_than(*before))
    return Changed{unjudged, fmt::format("inputs swept {} -> {}", before->values, now->values)};
  if (!is_failure(now->status) && !std::ranges::includes(before->skipped, now->skipped))
    return Changed{unjudged, now->why};
  for (const std::string& name : before->outputs) {
    if (now->judged() && !is_failure(now->status) && !now->outputs.empty() &&
        !now->outputs.contains(name)) {
      return Changed{unjudged, fmt::format("'{}' was left out", name)};
    }
  }
  if (before->status == Status::partial && now->status != Status::partial)
    return Changed{added, now->why};
  if (before->status != now->status) {
    return Changed{now->status == Status::pass      ? fixed
                   : before->status == Status::pass ? less_accurate
                                                    : changed,
                   now->why};
  }
  if (failed && before->cause != now->cause)
    return Changed{changed,
                   fmt::format("{} -> {}", to_string(before->cause), to_string(now->cause))};
  const auto loss = same_data && now->judged() ? loss_of_accuracy(*before, *now) : std::nullopt;
  return loss ? std::optional<Changed>({less_accurate, *loss}) : std::nullopt;
}

std::string differences_of_runs(const Head& before, const Head& now) {
  std::string text;
  const auto note = [&](const std::string& what, const auto& a, const auto& b) {
    if (a != b) text += printable(fmt::format("{}: {} -> {}", what, a, b)) + "\n";
  };
  note("opdiff version", before.version, now.version);
  note("command", before.command, now.command);
  note("seed", before.seed, now.seed);
  note("level", before.level, now.level);
  note("verdict", before.verdict, now.verdict);
  note("shard", std::array{before.shard.number, before.shard.count},
       std::array{now.shard.number, now.shard.count});
  note("weights", before.weights, now.weights);
  for (const BackendSummary& a : before.backends) {
    const auto b = std::ranges::find(now.backends, a.name, &BackendInfo::name);
    if (b == now.backends.end() || !a.ran()) continue;
    if (!b->ran()) {
      text += printable(fmt::format("{} is now unavailable: {}", a.name, b->unavailable)) + "\n";
      continue;
    }
    note(a.name + " version", a.version, b->version);
    note(a.name + " isa", a.isa, b->isa);
    note(a.name + " device", a.device, b->device);
    note(a.name + " contract", a.contract, b->contract);
  }
  return text;
}

class Changes {
 public:
  void add(const std::string& backend, const TrialId& id, const Digest* before, const Digest* now,
           const Changed& change) {
    const auto name = [](const Digest* d) {
      return d != nullptr ? to_string(d->status) : "absent";
    };
    const std::string step = fmt::format("{} -> {}", name(before), name(now));
    groups_[change.first][{backend, id.name(), step}].push_back(printable(fmt::format(
        "{}  {}  {}{}{}", id, backend, step, change.second.empty() ? "" : "  ", change.second)));
    ++counts_[change.first];
  }

  std::int64_t count(Change change) const { return counts_[change]; }

  std::string listing(bool every_line) const {
    std::string text;
    for (const auto& [change, groups] : groups_) {
      text += fmt::format("\n{} {}:\n", counts_[change], change_names[change]);
      for (const auto& [key, lines] : groups) {
        const std::size_t listed = every_line ? lines.size() : listed_of_a_group;
        for (std::size_t i = 0; i < std::min(listed, lines.size()); ++i)
          text += fmt::format("  {}\n", lines[i]);
        if (lines.size() > listed) {
          text += fmt::format("    and {} more of {} on {}; --filter lists all that match\n",
                              lines.size() - listed, printable(key[1]), printable(key[0]));
        }
      }
    }
    std::vector<std::string> totals;
    for (std::size_t i = counts_.size(); i-- > 0;)
      totals.push_back(fmt::format("{} {}", counts_[i], change_names[i]));
    return text + fmt::format("\n{}\n", fmt::join(totals, ", "));
  }

 private:
  std::map<Change, std::map<std::array<std::string, 3>, std::vector<std::string>>> groups_;
  std::array<std::int64_t, change_names.size()> counts_{};
};

}  // namespace

Difference diff_reports(const std::string& old_file, const std::string& new_file,
                        const Named& named) {
  const Side before = read_side(old_file, named);
  const Side now = read_side(new_file, named);
  std::string text = differences_of_runs(before.head, now.head);
  const bool same_data = before.head.seed == now.head.seed;
  if (!same_data)
    text += fmt::format("The seeds differ, and so the data: errors are not compared.\n");

  Changes changes;
  std::int64_t compared = 0;
  std::int64_t still_failing = 0;
  const auto add = [&](const auto& key, const Digest* a, const Digest* b) {
    if (const auto change = compare(a, b, same_data))
      changes.add(std::get<0>(key), std::get<1>(key), a, b, *change);
    if (a == nullptr || b == nullptr) return;
    if (a->judged() && b->judged()) ++compared;
    if (is_failure(a->status) && is_failure(b->status)) ++still_failing;
  };
  for (const auto& [key, digest] : now.results) {
    const auto old = before.results.find(key);
    add(key, old == before.results.end() ? nullptr : &old->second, &digest);
  }
  for (const auto& [key, digest] : before.results) {
    if (!now.results.contains(key)) add(key, &digest, nullptr);
  }
  text += changes.listing(!named.filters.empty());
  text += fmt::format("{} judged in both, of which {} failed in both\n", compared, still_failing);
  for (const auto& [file, side] : {std::pair{old_file, &before}, {new_file, &now}}) {
    for (const std::string& gap : side->head.all_gaps())
      text += fmt::format("{} is incomplete. {}\n", file, printable(gap));
  }
  Conclusion conclusion = now.outcome.conclusion({});
  conclusion.failed = changes.count(broken) > 0;
  std::vector<std::string>& lacks = conclusion.unjudged;
  if (compared == 0) lacks.emplace_back("no result was judged in both reports");
  if (!now.head.all_gaps().empty()) lacks.emplace_back("the new report is incomplete");
  for (const std::string& name : before.backends) {
    if (!now.backends.contains(name)) lacks.push_back(fmt::format("the backend {} has gone", name));
  }
  if (changes.count(unjudged) > 0)
    lacks.push_back(fmt::format("{} no longer judged", changes.count(unjudged)));
  return {text, conclusion};
}

}  // namespace opdiff
