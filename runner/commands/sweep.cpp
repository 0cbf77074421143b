#include "sweep/sweep.hpp"

#include <fmt/ranges.h>

#include "runner/cli/console.hpp"
#include "runner/cli/shell.hpp"
#include "runner/commands/commands.hpp"
#include "runner/commands/run.hpp"
#include "runner/workers/archive.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

struct SweepOptions {
  Words ops;
  Words dtypes;
  std::string range;
  std::int64_t shards = 1;

  void serialize(auto& archive) { archive(ops, dtypes, range, shards); }
};

/// The spaces of the command line, each cut into parts. A job is one part.
class Parts {
 public:
  explicit Parts(const SweepOptions& options) {
    require(!options.ops.empty(),
            "`runner sweep` needs an op, such as exp, or `unary` for all of one operand");
    Words names;
    for (const std::string& word : options.ops) {
      for (const std::string& name : word == "unary" ? unary_sweeps() : std::vector{word}) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
    for (const std::string& name : names) {
      for (const std::string& dtype : options.dtypes.empty() ? Words{"f32"} : options.dtypes) {
        const std::uint64_t count =
            spaces.emplace_back(name, parse_dtype(dtype), options.range).count();
        const std::uint64_t most = count > 1U << 28 ? 1U << 24 : 1U << 22;
        const std::uint64_t size = std::min(most, ((count - 1) / options.shards) + 1);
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

Handler sweep_parts(const std::string& setup, const Loaded& backends) {
  return [&, parts = Parts(loaded<SweepOptions>(setup))](const Job& job, Outbox& outbox) {
    std::vector<const TestedBackend*> chosen;
    for (const std::size_t index : job.backends) chosen.push_back(&backends.backends.at(index));
    const Space& space = parts.spaces[parts.space_of(job)];
    const std::vector<SweepFindings> all =
        sweep(space, parts.inputs_of(job), chosen,
              [&](std::size_t place) { outbox.turn_to(job.backends[place]); });
    for (std::size_t i = 0; i < all.size(); ++i) {
      Record record{{.status = result_of(all[i], space, "").status}};
      record.sweep = all[i];
      if (!outbox.send(job.backends[i], record)) return;
    }
  };
}

/// What one backend made of one space.
struct Swept {
  SweepFindings findings;
  std::optional<Patterns> lost;  ///< the first part that crashed or hung

  void add(const Record& part, const Patterns& inputs) {
    findings.merge(part.sweep.value_or(SweepFindings{.ended = part}));
    if (is_lost(part.status) && (!lost || inputs.first < lost->first)) lost = inputs;
  }
};

Record record_of(const Swept& swept, const Space& space, const BackendInfo& info, const Run& run) {
  const SweepFindings& findings = swept.findings;
  Record record{result_of(findings, space, info.contract)};
  record.sweep = in_patterns(findings, space);
  if (!is_failure(record.status)) return record;
  record.again =
      fmt::format("runner sweep {} --dtype {}", shell_word(space.name()), to_string(space.dtype()));
  std::optional<Patterns> first = swept.lost;
  if (!first && !findings.ranges.empty()) first = findings.ranges[0].inputs;
  if (first && !space.is_sample())
    record.again += fmt::format(" --range {:#x}:{:#x}", first->first, first->last);
  record.again += backend_words(run.spec.backends, run.worker_options.timeout, info.name);
  return record;
}

std::string failure_text(const Record& record, const std::string& entries) {
  std::string details = details_of(record);
  if (!entries.empty()) {
    details += fmt::format(
        "\nIf the fault is the library's, give the reason and add these to the known issues of "
        "{}:\n{}",
        backend_name(record.backend), entries);
  }
  return "\n" + result_text(record.status, record.id, record.backend, details, wants_colour()) +
         "\n";
}

Words row_of(const Record& record) {
  const SweepFindings& f = *record.sweep;
  return {record.id.name() + "/" + record.id.dtype(),
          record.backend,
          to_string(record.status),
          fmt::format("{}{}", f.values, f.is_sample ? ", a sample" : ""),
          f.values == 0 ? "" : fmt::format("{:.4g} ULP at {}", f.peak.ulps, f.peak.text),
          is_failure(record.status) ? fmt::format("{} rejected", f.rejected)
          : f.excused > 0 ? fmt::format("{} excused by {}", f.excused, fmt::join(f.needed, ", "))
                          : record.message};
}

ExitCode run_sweep(const Arguments& arguments) {
  RunSpec spec(arguments);
  const SweepOptions options{arguments.operands, arguments.list("dtype"), arguments.text("range"),
                             spec.shard.count};
  const Parts parts(options);
  Words filters;
  for (const std::string& op : options.ops) {
    if (op != "unary") filters.push_back(op + "/*");
  }
  for (const std::string& dtype : options.dtypes) {
    filters.push_back(fmt::format("*/{}/*", to_string(parse_dtype(dtype))));
    spec.own += fmt::format(" --dtype {}", to_string(parse_dtype(dtype)));
  }
  if (!options.range.empty()) spec.own += " --range " + options.range;

  Run run(arguments, spec, worker_options(arguments));
  run.head.named[0].filters = filters;
  run.start();
  std::map<std::size_t, std::map<std::size_t, Swept>> all;  // by space and backend
  run.work({sweep_service, saved(options), parts.count(), "parts"},
           [&](const Job& job, const Records& records) {
             for (const auto& [backend, part] : records)
               all[parts.space_of(job)][backend].add(part, parts.inputs_of(job));
           });

  std::string text;
  Rows rows{{"sweep", "backend", "status", "inputs", "largest error", ""}};
  for (auto& [index, by_backend] : all) {
    const Space& space = parts.spaces[index];
    const TrialEntry entry{
        .id = space.id(), .tags = {"sweep"}, .place = static_cast<std::int64_t>(index)};
    Records records;
    for (const auto& [backend, swept] : by_backend)
      records[backend] = record_of(swept, space, run.head.backends[backend], run);
    run.label(entry, records);
    for (const auto& [backend, record] : records) {
      rows.push_back(row_of(record));
      if (!is_failure(record.status)) continue;
      text += failure_text(record, entries_for(by_backend[backend].findings, space,
                                               run.head.backends[backend].version));
    }
    run.add(entry.place, std::move(records));
  }
  // Another shard may have needed it.
  if (spec.shard.count == 1) text += unneeded_text(run.report.head);
  return run.finish(
      fmt::format("{}\n{}\n{:.1f} s\n", text, table_text(rows), run.report.head.seconds));
}

}  // namespace

const Service sweep_service{"sweep", sweep_parts};
const Command sweep_command{
    "sweep",
    "sweep OP...|unary",
    "judge every input of a function",
    "backends jobs timeout set plugin known no-known seed json junit html out shard resume "
    "in-process",
    run_sweep,
    {{"dtype", "A,B", "for sweep: the dtypes (default: f32)", true},
     {"range", "FIRST:LAST", "for sweep: only these bit patterns, in hex or decimal"}}};

}  // namespace opdiff
