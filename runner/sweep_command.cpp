#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>

#include "backend/pool.hpp"
#include "runner/archive.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/run.hpp"
#include "sweep/sweep.hpp"
#include "tensor/text.hpp"

namespace opdiff {

template <class Archive>
void serialize(Archive& archive, Peak& x) {
  archive(x.ulps, x.input);
}

template <class Archive>
void serialize(Archive& archive, Stretch& x) {
  archive(x.inputs.first, x.inputs.last, x.ulps, x.absolute);
}

template <class Archive>
void serialize(Archive& archive, Rejection& x) {
  archive(x.input, x.got, x.want.value, x.want.low, x.want.high, x.want.may_be_nan, x.cause);
}

template <class Archive>
void serialize(Archive& archive, Findings& x) {
  Result ended = x.ended.value_or(Result{});
  bool has_ended = x.ended.has_value();
  archive(x.values, x.rejected, x.excused, x.worst_ratio, x.histogram, x.binades, x.ranges, x.spans,
          x.first, x.needed, x.reached, x.route, x.libraries, has_ended, ended.status, ended.cause,
          ended.message, x.power.blind, x.power.resolution);
  if (has_ended) x.ended = ended;
}

namespace {

/// The spaces of the command line, each cut into parts. A job is one part.
class Parts {
 public:
  explicit Parts(const Options& options) {
    require(!options.operands.empty(),
            "`runner sweep` needs an op, such as exp, or `unary` for all of one operand");
    std::vector<std::string> names;
    for (const std::string& word : options.operands) {
      for (const std::string& name : word == "unary" ? unary_sweeps() : std::vector{word}) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
    for (const std::string& name : names) {
      for (const std::string& dtype :
           options.dtypes.empty() ? std::vector<std::string>{"f32"} : options.dtypes) {
        const std::uint64_t count =
            spaces.emplace_back(name, parse_dtype(dtype), options.range).count();
        const std::uint64_t most = count > 1U << 28 ? 1U << 24 : 1U << 22;
        const std::uint64_t size = std::min(most, ((count - 1) / options.shard.count) + 1);
        sizes_.push_back(size);
        starts_.push_back(starts_.back() + static_cast<std::int64_t>((count - 1) / size) + 1);
      }
    }
  }

  std::int64_t count() const { return starts_.back(); }
  std::size_t space_of(const Job& job) const {
    return std::ranges::upper_bound(starts_, job.number) - starts_.begin() - 1;
  }
  Patterns inputs_of(const Job& job) const {
    const std::size_t index = space_of(job);
    const Patterns all = spaces[index].numbers();
    const std::uint64_t first = all.first + ((job.number - starts_[index]) * sizes_[index]);
    return {first, first + std::min(sizes_[index] - 1, all.last - first)};
  }

  std::vector<Space> spaces;

 private:
  std::vector<std::uint64_t> sizes_;
  std::vector<std::int64_t> starts_{0};
};

Handler sweep_parts(const Options& options, const Subjects& subjects) {
  return [&subjects, parts = Parts(options)](const Job& job, Outbox& outbox) {
    std::vector<const Subject*> chosen;
    for (const std::size_t index : job.backends) chosen.push_back(&subjects.at(index));
    const std::vector<Findings> all =
        sweep(parts.spaces[parts.space_of(job)], parts.inputs_of(job), chosen,
              [&](std::size_t place) { outbox.turn_to(job.backends[place]); });
    for (std::size_t i = 0; i < all.size() && outbox.send(job.backends[i], saved(all[i])); ++i) {
    }
  };
}

const Service sweep_service("sweep", sweep_parts);

Json number_json(double x) { return std::min(x, std::numeric_limits<double>::max()); }

Json findings_json(const Findings& f, const Space& space) {
  Json json{{"values", f.values},      {"sample", space.is_sample()},
            {"rejected", f.rejected},  {"excused", f.excused},
            {"ranges", Json::array()}, {"ranges_cut", f.ranges.size() > Findings::ranges_shown}};
  if (f.values == 0) return json;
  const Peak peak = f.peak();
  json["max_ulp"] = number_json(peak.ulps);
  json["max_ulp_input"] = space.pattern(peak.input);
  json["max_ulp_at"] = space.text(peak.input);
  for (std::size_t i = 0; i < std::min(f.ranges.size(), Findings::ranges_shown); ++i)
    json["ranges"].push_back(
        {space.pattern(f.ranges[i].inputs.first), space.pattern(f.ranges[i].inputs.last)});
  for (std::size_t bin = 0; bin < f.histogram.size(); ++bin) {
    const double end =
        bin + 1 < f.histogram.size() ? std::ldexp(0.5, static_cast<int>(bin)) : infinity;
    if (f.histogram[bin] > 0) json["ulp_histogram"].push_back({number_json(end), f.histogram[bin]});
  }
  for (const auto& [first, largest] : f.binades) {
    json["binades"].push_back({space.pattern(first), space.pattern(space.binade(first).last),
                               number_json(largest.ulps), space.text(first)});
  }
  return json;
}

/// What one backend made of one space.
struct SweepOutcome {
  Findings findings;
  std::optional<Patterns> lost;  ///< the first part that crashed or hung
  Result result;
};

/// The line that runs the first failing inputs again.
std::string again(const Options& options, const Space& space, const SweepOutcome& outcome,
                  const std::string& backend) {
  std::string line =
      fmt::format("runner sweep {} --dtype {}", shell_word(space.name()), to_string(space.dtype()));
  std::optional<Patterns> inputs = outcome.lost;
  if (!inputs && !outcome.findings.ranges.empty()) inputs = outcome.findings.ranges[0].inputs;
  if (inputs && !space.is_sample())
    line += fmt::format(" --range {:#x}:{:#x}", inputs->first, inputs->last);
  return line + backend_options(options, backend);
}

void print_failure(const Options& options, const Space& space, const SweepOutcome& outcome,
                   const BackendInfo& info) {
  const auto indented = [](const std::string& text) {
    return boost::replace_all_copy(text, "\n", "\n  ");
  };
  fmt::print("\n{}  {}  {}\n  {}\n  again: {}\n",
             boost::to_upper_copy(std::string(to_string(outcome.result.status))), space.id(),
             info.name, indented(outcome.result.message),
             again(options, space, outcome, info.name));
  const std::string entries = entries_for(outcome.findings, space, info.version);
  if (entries.empty()) return;
  fmt::print(
      "  If the fault is the library's, give the reason and add these to the known issues of {}:\n "
      " {}\n",
      backend_name(info.name), indented(entries));
}

using SweepOutcomes =
    std::map<std::pair<std::size_t, std::size_t>, SweepOutcome>;  // by space and backend

void print_outcomes(const Options& options, const Parts& parts, const SweepOutcomes& outcomes,
                    const RunTally& tally, double seconds) {
  std::vector<std::vector<std::string>> rows{
      {"sweep", "backend", "status", "inputs", "largest error", ""}};
  for (const auto& [key, outcome] : outcomes) {
    const Space& space = parts.spaces[key.first];
    const Findings& f = outcome.findings;
    if (is_failure(outcome.result.status))
      print_failure(options, space, outcome, tally.infos[key.second]);
    const Peak peak = f.peak();
    rows.push_back(
        {fmt::format("{}/{}", space.name(), to_string(space.dtype())), tally.infos[key.second].name,
         to_string(outcome.result.status),
         fmt::format("{}{}", f.values, space.is_sample() ? ", a sample" : ""),
         f.values == 0 ? "" : fmt::format("{:.4g} ULP at {}", peak.ulps, space.text(peak.input)),
         is_failure(outcome.result.status) ? fmt::format("{} rejected", f.rejected)
         : f.excused > 0 ? fmt::format("{} excused by {}", f.excused, fmt::join(f.needed, ", "))
                         : outcome.result.message});
  }
  for (const auto& entry : tally.backends) {
    // Another shard may have needed it.
    for (const std::string& issue :
         options.shard.count == 1 ? tally.unneeded(entry.first) : std::vector<std::string>{}) {
      fmt::print(
          "\nThe known issue '{}' of {} may no longer be needed: none of the inputs swept needed "
          "it.\n",
          issue, tally.infos[entry.first].name);
    }
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("\n{:.1f} s\n", seconds);
}

}  // namespace

ExitCode sweep_command(const Options& options) {
  const Parts parts(options);
  Run run(options);
  RunTally tally(run.infos(), run.used());
  Named named = named_by(options);
  for (const std::string& op : options.operands) {
    if (op != "unary") named.filters.push_back(op + "/*");
  }
  for (const std::string& dtype : options.dtypes)
    named.filters.push_back(fmt::format("*/{}/*", to_string(parse_dtype(dtype))));
  run.report().expect({named});
  SweepOutcomes outcomes;
  run.work({sweep_service, parts.count(), "parts"}, [&](const Job& job, const Replies& replies) {
    bool failed = false;
    for (const auto& [backend, reply] : replies) {
      const std::size_t space = parts.space_of(job);
      SweepOutcome& outcome = outcomes[{space, backend}];
      Findings part{.ended = reply.loss};
      if (!reply.loss) load_into(reply.bytes, part);
      if (const Patterns inputs = parts.inputs_of(job);
          reply.loss && (!outcome.lost || inputs.first < outcome.lost->first))
        outcome.lost = inputs;
      failed = failed || part.rejected > 0 || (part.ended && is_failure(part.ended->status));
      outcome.findings.merge(part);
    }
    return failed;
  });
  for (std::size_t index = 0; index < parts.spaces.size(); ++index) {
    const Space& space = parts.spaces[index];
    const Entry entry{
        .id = space.id(), .tags = {"sweep"}, .place = static_cast<std::int64_t>(index)};
    Answers answers;
    std::vector<Json> results;
    for (const std::size_t backend : run.used()) {
      if (!outcomes.contains({index, backend})) continue;
      SweepOutcome& outcome = outcomes[{index, backend}];
      const BackendInfo& info = tally.infos[backend];
      answers[backend].result = outcome.result = result_of(outcome.findings, space, info.contract);
      Json& json = results.emplace_back(result_json(entry, info.name, outcome.result));
      json.update(findings_json(outcome.findings, space));
      if (is_failure(outcome.result.status))
        json["again"] = again(options, space, outcome, info.name);
    }
    if (answers.empty()) continue;
    tally.add(entry, answers);
    run.report().add(entry.place, results);
  }
  return run.finish(summary_json(tally, options),
                    [&] { print_outcomes(options, parts, outcomes, tally, run.seconds()); });
}

}  // namespace opdiff
