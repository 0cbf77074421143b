#include <chrono>

#include "load/submission.hpp"
#include "platform/system.hpp"
#include "report/text.hpp"
#include "runner/cli/console.hpp"
#include "runner/cli/identity.hpp"
#include "runner/commands/commands.hpp"
#include "runner/workers/dispatch.hpp"
#include "runner/workers/watch.hpp"

namespace opdiff {
namespace {

/// What a report calls whatever computed the outputs.
constexpr const char* elsewhere = "external";

ExitCode run_judge(const Arguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  RunSpec spec(arguments, arguments.operands);
  Pool pool = pool_for(spec.backends);
  const Contract contract =
      chosen_contract(arguments.text("contract"), spec.backends.settings, pool);
  // The outputs name no backend, so a file holds whatever backend and version it is about.
  std::vector<KnownIssue> known;
  for (const std::string& file : spec.backends.known_files)
    std::ranges::move(read_known_issues(file), std::back_inserter(known));
  const Submission submission = read_submission(spec.graphs, arguments.all("output"));

  Report report(report_files(arguments));
  if (report.is_wanted()) spec.own = assignments_text("output", arguments.all("output"));
  if (arguments.has("contract"))
    spec.own += " --contract " + with_digest(arguments.text("contract"));
  report.start(head_of(spec, report.is_wanted()));
  report.head.backends.push_back({{.name = elsewhere, .contract = contract.name}});

  keep_freed_memory();
  const Watch watch;
  const Record record{judge(submission, contract, known, report.is_wanted()), submission.id,
                      elsewhere};
  say(stdout, "{}\n",
      result_text(record.status, record.id, "", basis_text(record, contract) + details_of(record),
                  wants_colour()));
  std::fflush(stdout);
  report.add_only(0, record);
  report.head.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return announce(report.write());
}

}  // namespace

const Command judge_command{"judge",
                            "judge GRAPH --input F --output F",
                            "judge outputs that were computed elsewhere",
                            "input dim known set plugin json junit html shard allow-partial",
                            run_judge,
                            {{.name = "output",
                              .value = "NAME=FILE",
                              .help = "for judge: a result that was computed elsewhere; may repeat",
                              .repeats = true,
                              .is_input = true},
                             {.name = "contract",
                              .value = "NAME|FILE",
                              .help = "for judge: a backend's accuracy contract, or a file of one",
                              .is_input = true}}};

}  // namespace opdiff
