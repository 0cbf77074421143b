#include <fmt/ranges.h>

#include <boost/algorithm/string/split.hpp>
#include <charconv>

#include "cases/random_graphs.hpp"
#include "graph/op.hpp"
#include "runner/commands/bugs.hpp"
#include "runner/commands/commands.hpp"
#include "runner/commands/trials.hpp"
#include "runner/workers/archive.hpp"
#include "tensor/text.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

constexpr std::int64_t default_graphs = 1000;
/// Graphs in one message to a worker.
constexpr std::int64_t batch = 4;

/// The graphs that the filters name, if each ends in "/graphK". No others need then be made.
std::vector<std::int64_t> named_graphs(const TrialFilter& trials) {
  std::set<std::int64_t> numbers;
  for (const std::string& filter : trials.globs) {
    const std::string_view mark = "/graph";
    const std::size_t at = filter.rfind(mark);
    if (at == std::string::npos) return {};
    std::int64_t number = 0;
    const char* end = filter.data() + filter.size();
    const auto [rest, error] = std::from_chars(filter.data() + at + mark.size(), end, number);
    if (error != std::errc() || rest != end) return {};
    numbers.insert(number);
  }
  return {numbers.begin(), numbers.end()};
}

class Graphs {
 public:
  explicit Graphs(const TrialFilter& filter)
      : motifs_(catalogue()), named_(named_graphs(filter)), seed_(filter.seed) {}

  Trial at(std::int64_t place) const {
    return random_trial(motifs_, seed_, named_.empty() ? place : named_.at(place));
  }

 private:
  Motifs motifs_;
  std::vector<std::int64_t> named_;
  std::uint64_t seed_;
};

/// A worker tells the runner this of a graph, so that it need not make it too.
Record with_label(Record record, const Trial& trial) {
  std::tie(record.id, record.tags, record.layout) = std::tie(trial.id, trial.tags, trial.view);
  for (const Node& node : trial.graph.nodes()) record.ops.insert(node.name());
  return record;
}

Handler check_graphs(const std::string& setup, const Loaded& backends) {
  const auto filter = loaded<TrialFilter>(setup);
  return [=, &backends, graphs = std::make_shared<Graphs>(filter)](const Job& job, Outbox& outbox) {
    const Trial trial = graphs->at(job.number);
    if (!filter.takes(trial.id, trial.tags)) {
      for (const std::size_t backend : job.backends) outbox.send(backend, with_label({}, trial));
      return;
    }
    check_on_each(trial, job, backends, [&](std::size_t backend, Record& record) {
      record.values.clear();
      // These values keep away from the limits, so they cannot show that an entry is not needed.
      record.reached.clear();
      return outbox.send(backend, with_label(std::move(record), trial));
    });
  };
}

using Reached = decltype(Head::reached);

Reached nothing_reached() {
  Reached reached{{"tags", {}}};
  for (const auto& entry : all_ops()) reached["ops"][entry.first];
  reached["ops"].erase(oracle_note);
  for (const ViewKind& kind : view_kinds()) reached["layouts"][kind.name];
  return reached;
}

void add_reached(Reached& reached, const Record& label) {
  for (const std::string& op : label.ops) ++reached["ops"][op];
  for (const std::string& tag : label.tags) ++reached["tags"][tag];
  Words views;
  boost::split(views, label.layout, [](char c) { return c == '+'; });
  for (const std::string& view : views) ++reached["layouts"][view.empty() ? "dense" : view];
}

std::string reached_text(const char* title, const CountsByName& counts) {
  std::vector<std::string> missed;
  std::string lines;
  std::size_t line = 0;
  for (const auto& [name, count] : counts) {
    if (count == 0) {
      missed.push_back(name);
      continue;
    }
    const bool wraps = lines.empty() || lines.size() + name.size() > line + 90;
    if (!lines.empty()) lines += ",";
    if (wraps) line = lines.size();
    lines += fmt::format("{}{} {}", wraps ? "\n  " : " ", name, count);
  }
  if (!missed.empty()) lines += fmt::format("\n  not reached: {}", fmt::join(missed, ", "));
  return fmt::format("\n{} reached, {} of {}, and in how many graphs:{}\n", title,
                     counts.size() - missed.size(), counts.size(), lines);
}

ExitCode run_fuzz(const Arguments& arguments) {
  require(arguments.operands.empty(),
          "fuzz takes no files; `runner check FILE` runs your own graph");
  const std::optional<std::int64_t> most = arguments.integer("graphs");
  const std::optional<double> seconds = arguments.number("seconds");
  require(most.value_or(1) >= 1, "--graphs must be at least 1");
  require(seconds.value_or(1) > 0 && seconds.value_or(1) <= 1e9,
          "--seconds must be above 0, and at most a billion");
  RunSpec spec(arguments);
  if (most) spec.own += fmt::format(" --graphs {}", *most);
  if (seconds) spec.own += fmt::format(" --seconds {}", *seconds);
  std::optional<std::int64_t> count = most || seconds ? most : default_graphs;
  if (const auto named = named_graphs(spec.filter); !named.empty())
    count = std::ranges::lower_bound(named, most.value_or(INT64_MAX)) - named.begin();

  Run run(arguments, spec, worker_options(arguments));
  const Graphs graphs(spec.filter);
  run.start();
  Reached& reached = run.report.head.reached = nothing_reached();
  Bugs bugs(run, [&](const TrialEntry& entry) { return graphs.at(entry.place); });
  const std::string setup = saved(spec.filter);
  const Work work{fuzz_service, setup, count, "graphs", {}, seconds, batch};
  run.work(work, [&](const Job& job, Records records) {
    const auto status = [](const auto& entry) { return entry.second.status; };
    const auto answered = std::ranges::find_if_not(records, is_lost, status);
    const Record label =
        answered != records.end() ? answered->second : with_label({}, graphs.at(job.number));
    if (!spec.filter.takes(label.id, label.tags)) return;
    if (std::ranges::count(records, Status::skip, status) < std::ssize(records))
      add_reached(reached, label);
    bugs.add({.id = label.id, .tags = label.tags, .place = job.number}, std::move(records));
  });
  bugs.finish(!arguments.has("no-shrink"), true);

  const std::int64_t ran = run.summary.trials();
  return run.finish(
      run.summary_text() + reached_text("Ops", reached["ops"]) +
      reached_text("Layouts", reached["layouts"]) + reached_text("Tags", reached["tags"]) +
      fmt::format("\n{} graphs, {:.1f} graphs per second\n", ran,
                  static_cast<double>(ran) / std::max(run.report.head.seconds, 1e-3)));
}

}  // namespace

const Service fuzz_service{"fuzz", check_graphs};
const Command fuzz_command{
    "fuzz",
    "fuzz",
    "run random graphs",
    "backends filter tags seed jobs timeout set plugin known no-known rtol atol reference "
    "json junit html out shard resume in-process no-shrink",
    run_fuzz,
    {{"graphs", "N", "for fuzz: how many graphs (default: 1000)"},
     {"seconds", "S", "for fuzz: how long to go on"}}};

}  // namespace opdiff
