#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runner/archive.hpp"
#include "runner/bench_timing.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/trials.hpp"

namespace opdiff {

template <class Archive>
void serialize(Archive& archive, Timing& x) {
  archive(x.on_device, x.quantiles, x.programs, x.warm_up, x.repeats, x.runs);
}

namespace {

Handler bench_trials(const Options& options, const Subjects& subjects) {
  return [&, trials = std::make_shared<TrialCache>(options)](const Job& job, Outbox& outbox) {
    Reference reference(trials->at(entry_of(job)));
    for (const std::size_t index : job.backends) {
      Measurement made = measure(reference, subjects.at(index));
      const std::string answer = serialised(Answer{std::move(made.result)});
      if (!outbox.send(index, saved(answer, made.timing, made.untimed))) return;
    }
  };
}

const Service bench_service("bench", bench_trials);

Measurement measurement_of(const Reply& reply) {
  if (reply.loss) return {*reply.loss, std::nullopt, "it did not pass"};
  Measurement made;
  std::string bytes;
  load_into(reply.bytes, bytes, made.timing, made.untimed);
  Answer answer;
  deserialise(bytes, answer);
  made.result = std::move(answer.result);
  return made;
}

/// The id without its shape.
std::string variant_of(const Trial& trial) {
  const std::size_t shape = trial.id.find('/', trial.id.find('/') + 1);
  return trial.id.substr(0, shape) + trial.id.substr(trial.id.find('/', shape + 1));
}

/// A case's first trial is its plain one.
std::vector<std::size_t> plain_trials(const std::vector<Trial>& trials) {
  std::vector<std::size_t> plain;
  for (std::size_t t = 0; t < trials.size(); ++t) {
    if (variant_of(trials[t]) == variant_of(trials[0])) plain.push_back(t);
  }
  return plain;
}

std::vector<std::size_t> largest_plain_trial(const std::vector<Trial>& trials) {
  const auto size = [&](std::size_t t) {
    std::int64_t elements = 0;
    for (const Type& type : trials[t].graph.types()) elements += element_count(type.shape);
    return elements;
  };
  if (trials.empty()) return {};
  return {std::ranges::max(plain_trials(trials), {}, size)};
}

Selection::Pick pick_for(const Options& options) {
  if (!options.filters.empty() || !options.tags.empty()) return nullptr;
  return options.operands.empty() ? largest_plain_trial : plain_trials;
}

Json fields_of(const Measurement& made) {
  if (!made.timing) return {{"untimed", made.untimed}};
  const Timing& t = *made.timing;
  const Json time{{"clock", t.on_device ? "device" : "host"},
                  {"median", t.median()},
                  {"min", t.quantiles.front()},
                  {"max", t.quantiles.back()},
                  {"spread", t.spread()},
                  {"warm_up", t.warm_up},
                  {"repeats", t.repeats},
                  {"runs", t.runs},
                  {"programs", t.programs}};
  return {{"time", time}};
}

std::string cell_of(const Measurement& made) {
  if (!made.timing)
    return made.result.status == Status::pass ? "not timed" : to_string(made.result.status);
  const double micro = made.timing->median() * 1e6;
  return fmt::format("{:7.2f} {} +-{:.0f}%{}", micro < 1000 ? micro : micro / 1000,
                     micro < 1000 ? "us" : "ms", 50 * made.timing->spread(),
                     made.result.route == Route::lowered ? " lowered" : "");
}

/// The times, as the console shows them.
class TimeTable {
 public:
  void add(const Entry& entry, std::size_t backend, const Measurement& made) {
    rows_.try_emplace(entry.place, 1, entry.id).first->second.push_back(cell_of(made));
    if (made.timing) clocks_[backend] = made.timing->on_device ? "device" : "host";
  }

  void print(const RunTally& tally) const {
    std::vector<std::vector<std::string>> rows{{"trial"}};
    for (const auto& [index, backend] : tally.backends) {
      rows[0].push_back(tally.infos[index].name);
      if (clocks_.contains(index)) rows[0].back() += fmt::format(" ({} clock)", clocks_.at(index));
    }
    for (const auto& [place, row] : rows_) rows.push_back(row);
    fmt::print("\nThe median time of one run, and half the distance between the quartiles:\n\n");
    print_table(rows);
  }

 private:
  std::map<std::int64_t, std::vector<std::string>> rows_;
  std::map<std::size_t, const char*> clocks_;
};

}  // namespace

ExitCode bench_command(const Options& options) {
  Run run(options);
  Selection selection(options, pick_for(options));
  RunTally tally(run.infos(), run.used());
  run.report().expect({selection.named()});
  const auto jobs = [&] {
    std::optional<Job> job = selection.next();
    if (job) job->alone = true;
    return job;
  };
  TimeTable table;
  const auto record = [&](const Job& job, const Replies& replies) {
    const Entry entry = entry_of(job);
    Answers answers;
    for (const auto& [backend, reply] : replies) {
      Measurement made = measurement_of(reply);
      run.report().amend(entry.place, tally.infos[backend].name, fields_of(made));
      table.add(entry, backend, made);
      answers[backend] = {std::move(made.result)};
    }
    return record_trial(entry, answers, tally, run.report());
  };
  run.work({bench_service, selection.count(), "trials", jobs}, record);
  return finish_trials(run, tally, options, Json::object(), [&] { table.print(tally); });
}

}  // namespace opdiff
