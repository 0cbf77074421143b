#include <fmt/ranges.h>

#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <nlohmann/json.hpp>

#include "cases/random_graphs.hpp"
#include "catalogue/views.hpp"
#include "graph/op.hpp"
#include "runner/archive.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/triage.hpp"
#include "runner/trials.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::int64_t default_graphs = 1000;
/// Graphs in one message to a worker.
constexpr std::int64_t batch = 4;

/// What the runner is told of a graph, so that it need not make it too.
struct Label {
  std::string id;
  std::vector<std::string> tags;
  std::string view;
  std::set<std::string> ops;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(id, tags, view, ops);
  }
};

Label label_of(const Trial& trial) {
  Label label{trial.id, trial.tags, trial.view};
  for (const Node& node : trial.graph.nodes()) label.ops.insert(node.name());
  return label;
}

bool is_selected(const Label& label, const Options& options) {
  const auto matches = [&](const std::string& glob) { return matches_glob(glob, label.id); };
  const auto has = [&](const std::string& tag) { return std::ranges::count(label.tags, tag) > 0; };
  return (options.filters.empty() || std::ranges::any_of(options.filters, matches)) &&
         std::ranges::all_of(options.tags, has);
}

/// The graphs that the filters name, if each ends in "/graphK". No others need then be made.
std::vector<std::int64_t> named_graphs(const Options& options) {
  std::set<std::int64_t> numbers;
  for (const std::string& filter : options.filters) {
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
  explicit Graphs(const Options& options)
      : motifs_(cases_for(options)), named_(named_graphs(options)), seed_(options.seed) {}

  Trial at(std::int64_t place) const {
    return random_trial(motifs_, seed_, named_.empty() ? place : named_.at(place));
  }

 private:
  Motifs motifs_;
  std::vector<std::int64_t> named_;
  std::uint64_t seed_;
};

class LabellingOutbox : public Outbox {
 public:
  LabellingOutbox(Outbox& inner, Label label) : label(std::move(label)), inner_(inner) {}

  bool send(std::size_t backend, const std::string& bytes) override {
    return inner_.send(backend, saved(label, bytes));
  }
  void turn_to(std::size_t backend) override { inner_.turn_to(backend); }

  const Label label;

 private:
  Outbox& inner_;
};

Handler check_graphs(const Options& options, const Subjects& subjects) {
  return [&, graphs = std::make_shared<Graphs>(options)](const Job& job, Outbox& inner) {
    const Trial trial = graphs->at(job.number);
    LabellingOutbox outbox(inner, label_of(trial));
    if (is_selected(outbox.label, options))
      return answer_trial(trial, job, outbox, options, subjects);
    for (const std::size_t backend : job.backends) outbox.send(backend, "");
  };
}

const Service fuzz_service("fuzz", check_graphs);

/// In how many graphs each op and each kind of layout occurred, of those that a backend ran.
struct Reach {
  std::map<std::string, std::int64_t> ops;
  std::map<std::string, std::int64_t> layouts;
  std::map<std::string, std::int64_t> tags;

  Reach() {
    for (const auto& entry : all_ops()) ops[entry.first];
    ops.erase(oracle_note);
    for (const ViewKind& kind : view_kinds()) layouts[kind.name];
  }

  void add(const Label& label) {
    for (const std::string& op : label.ops) ++ops[op];
    for (const std::string& tag : label.tags) ++tags[tag];
    std::vector<std::string> views;
    boost::split(views, label.view, [](char c) { return c == '+'; });
    for (const std::string& view : views) ++layouts[view.empty() ? "dense" : view];
  }
};

void print_counts(const char* title, const std::map<std::string, std::int64_t>& counts) {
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
  fmt::print("\n{} reached, {} of {}, and in how many graphs:{}\n", title,
             counts.size() - missed.size(), counts.size(), lines);
  if (!missed.empty()) fmt::print("  not reached: {}\n", fmt::join(missed, ", "));
}

}  // namespace

ExitCode fuzz_command(const Options& options) {
  require(options.operands.empty(), "fuzz takes no files; `runner check FILE` runs your own graph");
  std::optional<std::int64_t> count = options.graphs;
  if (!count && !options.seconds) count = default_graphs;
  if (const auto named = named_graphs(options); !named.empty()) {
    count = std::ranges::lower_bound(named, options.graphs.value_or(INT64_MAX)) - named.begin();
  }
  Run run(options);
  const Graphs graphs(options);
  RunTally tally(run.infos(), run.used());
  Triage triage;
  Reach reach;

  std::int64_t made = 0;
  const JobSource jobs = [&]() -> std::optional<Job> {
    const std::int64_t number = options.shard.index + (made * options.shard.count);
    if (count && number >= *count) return std::nullopt;
    return Job{.number = number, .group = made++ / batch};
  };
  run.work({fuzz_service, count, "graphs", jobs}, [&](const Job& job, Replies replies) {
    Label label;
    for (auto& [backend, reply] : replies) {
      if (!reply.loss) load_into(std::string(reply.bytes), label, reply.bytes);
    }
    if (label.id.empty()) label = label_of(graphs.at(job.number));
    if (!is_selected(label, options)) return false;
    const Entry entry{.id = label.id, .tags = label.tags, .place = job.number};
    Answers answers = answers_of(replies);
    // These values keep away from the limits, so they cannot show that an entry is not needed.
    for (auto& answer : answers) answer.second.result.reached.clear();
    for (const auto& [backend, reply] : replies) {
      if (reply.loss && run.report().is_wanted())
        answers[backend].result.graph = sketch_of(graphs.at(job.number));
    }
    const auto ran = [](const auto& answer) { return answer.second.result.status != Status::skip; };
    if (std::ranges::any_of(answers, ran)) reach.add(label);
    triage.add(entry, answers);
    return record_trial(entry, answers, tally, run.report());
  });
  triage.finish(run, tally, options, [&](const Entry& entry) { return graphs.at(entry.place); });

  const Json more{
      {"reached", {{"ops", reach.ops}, {"layouts", reach.layouts}, {"tags", reach.tags}}}};
  return finish_trials(run, tally, options, more, [&] {
    print_counts("Ops", reach.ops);
    print_counts("Layouts", reach.layouts);
    print_counts("Tags", reach.tags);
    fmt::print("\n{} graphs, {:.1f} graphs per second\n", tally.trials,
               static_cast<double>(tally.trials) / std::max(run.seconds(), 1e-3));
  });
}

}  // namespace opdiff
