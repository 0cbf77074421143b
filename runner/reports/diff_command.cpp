#include <fmt/ranges.h>

#include "runner/commands.hpp"
#include "runner/report.hpp"
#include "runner/reports/outcome.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// In the order of printing, so that the worst stands last, beside the totals.
enum Change : std::uint8_t { added, fixed, changed, less_accurate, unjudged, broken };
constexpr std::array<const char*, 6> change_names{
    "newly judged", "fixed", "changed", "less accurate", "no longer judged", "newly failing"};

constexpr std::size_t listed_of_a_group = 5;
/// The median of fewer elements says little.
constexpr double elements_for_a_median = 32;

/// What is compared of a result.
struct Digest {
  Status status = Status::skip;
  std::string cause;
  std::string why;  ///< the first line of its message, or the known issues that it needed
  double ratio = 0;
  double median_ulp = 0;
  std::optional<double> swept_ulp;
  double swept_beyond = 0;
  double values = 0;
  std::set<std::string> skipped;  ///< nodes
  std::set<std::string> outputs;  ///< those that have names, as in `judge`

  bool judged() const { return is_judged(status); }
  /// A sweep's shard, or one that was cut short, may have the id of the whole.
  bool covers_less_than(const Digest& other) const { return values < other.values; }
};

Digest digest_of(const Json& result) {
  const std::string& message = text_at(result, "message");
  Digest digest{status_of(result), text_at(result, "cause"), message.substr(0, message.find('\n')),
                number_at(result, "worst_ratio")};
  if (digest.status == Status::known)
    digest.why =
        fmt::format("{}", fmt::join(result.value("known", std::vector<std::string>{}), ", "));
  for (const Json& output : field(result, "outputs")) {
    if (output.contains("name")) digest.outputs.insert(text_at(output, "name"));
    if (number_at(output, "count") >= elements_for_a_median)
      digest.median_ulp = std::max(digest.median_ulp, number_at(field(output, "ulp"), "median"));
  }
  if (result.contains("max_ulp")) digest.swept_ulp = number_at(result, "max_ulp");
  digest.swept_beyond = number_at(result, "rejected") + number_at(result, "excused");
  digest.values = number_at(result, "values");
  for (const Json& node : field(result, "skipped")) digest.skipped.insert(text_at(node, "node"));
  if (digest.status == Status::partial && digest.skipped.empty()) digest.skipped.emplace();
  return digest;
}

struct Side {
  Outcome outcome;
  Json head;
  /// By backend, id, and which of those it is, should a report hold one twice.
  std::map<std::tuple<std::string, std::string, int>, Digest> results;
};

Side read_side(const std::string& file, const Options& options) {
  Side side{Outcome({named_by(options)})};
  side.head = read_report(file, [&](const Json& result) {
    const std::string& id = text_at(result, "id");
    const std::string& backend = text_at(result, "backend");
    const auto matches = [&](const std::string& pattern) { return matches_glob(pattern, id); };
    if (!options.filters.empty() && std::ranges::none_of(options.filters, matches)) return;
    if (!options.backends.empty() && std::ranges::count(options.backends, backend) == 0) return;
    side.outcome.add(result);
    int copy = 0;
    while (side.results.contains({backend, id, copy})) ++copy;
    require(copy < 100, "it has {} on {} more than 100 times", printable(id), printable(backend));
    side.results[{backend, id, copy}] = digest_of(result);
  });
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

using Finding = std::pair<Change, std::string>;

/// Either may be absent.
std::optional<Finding> compare(const Digest* before, const Digest* now, bool same_data) {
  if (now == nullptr) return Finding{before->judged() ? unjudged : changed, ""};
  const bool failed = before != nullptr && is_failure(before->status);
  if (is_failure(now->status) && !failed) return Finding{broken, now->why};
  if (before == nullptr) return Finding{now->judged() ? added : changed, now->why};
  if (before->judged() != now->judged()) return Finding{now->judged() ? added : unjudged, now->why};
  if (now->judged() && now->covers_less_than(*before))
    return Finding{unjudged, fmt::format("inputs swept {} -> {}", before->values, now->values)};
  if (!is_failure(now->status) && !std::ranges::includes(before->skipped, now->skipped))
    return Finding{unjudged, now->why};
  for (const std::string& name : before->outputs) {
    if (now->judged() && !is_failure(now->status) && !now->outputs.empty() &&
        !now->outputs.contains(name)) {
      return Finding{unjudged, fmt::format("'{}' was left out", name)};
    }
  }
  if (before->status == Status::partial && now->status != Status::partial)
    return Finding{added, now->why};
  if (before->status != now->status) {
    return Finding{now->status == Status::pass      ? fixed
                   : before->status == Status::pass ? less_accurate
                                                    : changed,
                   now->why};
  }
  if (failed && before->cause != now->cause)
    return Finding{changed, before->cause + " -> " + now->cause};
  const auto loss = same_data && now->judged() ? loss_of_accuracy(*before, *now) : std::nullopt;
  return loss ? std::optional<Finding>({less_accurate, *loss}) : std::nullopt;
}

void print_differences_of_runs(const Json& before, const Json& now) {
  const auto note = [](const std::string& what, const Json& a, const Json& b, const char* key) {
    const auto shown = [&](const Json& side) {
      return printable(side[key].is_string() ? text_at(side, key) : dumped(side[key]));
    };
    if (a.contains(key) && b.contains(key) && a[key] != b[key])
      fmt::print("{}{}: {} -> {}\n", printable(what), key, shown(a), shown(b));
  };
  for (const char* key : {"version", "command", "seed", "level", "verdict", "shard", "weights"})
    note(key == std::string_view("version") ? "opdiff " : "", before, now, key);
  for (const Json& a : field(before, "backends")) {
    for (const Json& b : field(now, "backends")) {
      if (field(a, "name") != field(b, "name")) continue;
      for (const char* key : {"version", "isa", "device", "contract"})
        note(text_at(a, "name") + " ", a, b, key);
      if (b.contains("unavailable") && !a.contains("unavailable")) {
        fmt::print("{} is now unavailable: {}\n", printable(text_at(b, "name")),
                   printable(text_at(b, "unavailable")));
      }
    }
  }
}

/// The backends that ran, of those that are compared.
std::set<std::string> backends_of(const Side& side, const Options& options) {
  std::set<std::string> names;
  for (const Json& backend : field(side.head, "backends")) {
    const std::string& name = text_at(backend, "name");
    if (!backend.contains("unavailable") &&
        (options.backends.empty() || std::ranges::count(options.backends, name) > 0)) {
      names.insert(name);
    }
  }
  for (const auto& [key, digest] : side.results) names.insert(std::get<0>(key));
  return names;
}

class Findings {
 public:
  void add(const std::string& backend, const std::string& id, const Digest* before,
           const Digest* now, const Finding& finding) {
    const auto name = [](const Digest* d) {
      return d != nullptr ? to_string(d->status) : "absent";
    };
    const std::string step = fmt::format("{} -> {}", name(before), name(now));
    groups_[finding.first][{backend, id.substr(0, id.find('/')), step}].push_back(
        printable(fmt::format("{}  {}  {}{}{}", id, backend, step,
                              finding.second.empty() ? "" : "  ", finding.second)));
    ++counts_[finding.first];
  }

  std::int64_t count(Change change) const { return counts_[change]; }

  void print(bool every_line) const {
    for (const auto& [change, groups] : groups_) {
      fmt::print("\n{} {}:\n", counts_[change], change_names[change]);
      for (const auto& [key, lines] : groups) {
        const std::size_t listed = every_line ? lines.size() : listed_of_a_group;
        for (std::size_t i = 0; i < std::min(listed, lines.size()); ++i)
          fmt::print("  {}\n", lines[i]);
        if (lines.size() > listed) {
          fmt::print("    and {} more of {} on {}; --filter lists all that match\n",
                     lines.size() - listed, printable(key[1]), printable(key[0]));
        }
      }
    }
    std::vector<std::string> totals;
    for (std::size_t i = counts_.size(); i-- > 0;)
      totals.push_back(fmt::format("{} {}", counts_[i], change_names[i]));
    fmt::print("\n{}\n", fmt::join(totals, ", "));
  }

 private:
  std::map<Change, std::map<std::array<std::string, 3>, std::vector<std::string>>> groups_;
  std::array<std::int64_t, change_names.size()> counts_{};
};

}  // namespace

ExitCode diff_command(const Options& options) {
  require(options.operands.size() == 2, "`runner diff` takes two reports: the old, then the new");
  const Side before = read_side(options.operands[0], options);
  const Side now = read_side(options.operands[1], options);
  print_differences_of_runs(before.head, now.head);
  const bool same_data = before.head.value("seed", Json(1)) == now.head.value("seed", Json(1));
  if (!same_data) fmt::print("The seeds differ, and so the data: errors are not compared.\n");

  Findings findings;
  std::int64_t compared = 0;
  std::int64_t still_failing = 0;
  const auto add = [&](const auto& key, const Digest* a, const Digest* b) {
    if (const auto finding = compare(a, b, same_data))
      findings.add(std::get<0>(key), std::get<1>(key), a, b, *finding);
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
  findings.print(!options.filters.empty());
  fmt::print("{} judged in both, of which {} failed in both\n", compared, still_failing);
  for (const std::size_t side : {0, 1}) {
    for (const std::string& gap : gaps_in(side == 0 ? before.head : now.head))
      fmt::print("{} is incomplete. {}\n", options.operands[side], printable(gap));
  }
  Conclusion conclusion = now.outcome.conclusion(Json::object());
  conclusion.failed = findings.count(broken) > 0;
  std::vector<std::string>& lacks = conclusion.unjudged;
  if (compared == 0) lacks.emplace_back("no result was judged in both reports");
  if (!gaps_in(now.head).empty()) lacks.emplace_back("the new report is incomplete");
  const std::set<std::string> backends = backends_of(now, options);
  for (const std::string& name : backends_of(before, options)) {
    if (!backends.contains(name)) lacks.push_back(fmt::format("the backend {} has gone", name));
  }
  if (findings.count(unjudged) > 0)
    lacks.push_back(fmt::format("{} no longer judged", findings.count(unjudged)));
  return announce(conclusion);
}

}  // namespace opdiff
