#include "report/merge.hpp"

#include <fmt/ranges.h>

#include "report/text.hpp"
#include "runner/cli/console.hpp"
#include "runner/cli/options.hpp"
#include "runner/commands/commands.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

ExitCode run_merge(const Arguments& arguments) {
  require(!arguments.operands.empty(), "`runner merge` takes the reports to join");
  ReportFiles files = report_files(arguments);
  files.spares_shards = true;
  Report report(files);
  MergedReports merged(arguments.operands, arguments.text("json"));
  for (const std::string& note : merged.notes) say(stdout, "{}\n", printable(note));
  report.start(merged.head);

  Summary summary;
  std::string saved;
  merged.drain([&](Record& record) {
    const std::int64_t place = summary.trials();
    record.place = place;
    if (!record.replay.empty()) saved += "saved: " + printable(record.replay) + "\n";
    Records one{{0, std::move(record)}};
    summary.add(one);
    report.add(place, std::move(one));
  });
  say(stdout, "{}\n{}{} results: {}\n", summary.failures_text(wants_colour()), saved,
      summary.trials(), counts_text(summary.total()));
  const Conclusion conclusion = report.write();
  if (conclusion.gaps.empty()) return announce(conclusion);
  complain("the run is incomplete. " + printable(fmt::to_string(fmt::join(conclusion.gaps, " "))));
  return exit_usage;
}

}  // namespace

const Command merge_command{"merge", "merge REPORT.json...",
                            "join reports, or give one another form", "json junit html", run_merge};

}  // namespace opdiff
