#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "platform/system.hpp"
#include "runner/cli/console.hpp"
#include "runner/cli/options.hpp"
#include "runner/commands/commands.hpp"
#include "runner/workers/dispatch.hpp"
#include "runner/workers/process.hpp"

namespace opdiff {
namespace {

const std::array services{&bench_service, &candidate_service, &check_service, &fuzz_service,
                          &sweep_service};

struct Invocation {
  Head head{.version = version()};
  ReportFiles reports;
  bool is_rank = false;  ///< its shard is that of its rank

  ExitCode run(const Words& words) {
    const std::array commands{check_command, judge_command, sweep_command,
                              bench_command, fuzz_command,  replay_command,
                              list_command,  merge_command, diff_command};
    const std::optional<Arguments> arguments = parse_arguments(words, commands);
    if (!arguments) return exit_ok;
    head.command = arguments->command->name;
    reports = report_files(*arguments);
    is_rank = rank_of(*arguments) && !arguments->has("shard");
    // `| head` must not cost a run its files. Unlike SIG_IGN, a handler is not handed down.
    if (!reports.paths.empty() || arguments->has("out")) std::signal(SIGPIPE, [](int) {});
    for (const std::string& plugin : arguments->all("plugin")) {
      if (!is_script(plugin)) open_module(plugin);
    }
    return arguments->command->run(*arguments);
  }

  /// It leaves no earlier JUnit report that says all is well, nor, unless the usage or a file was
  /// bad, such a page.
  ExitCode refuse(const std::string& why, ExitCode code) const {
    complain(why);
    for (const std::string& form : code == exit_usage ? Words{"junit"} : Words{"html", "junit"}) {
      try {
        write_refusal(reports, form, head, why);
      } catch (const std::exception& error) {
        if (error.what() != why) complain(error.what());
      }
    }
    return code;
  }
};

}  // namespace
}  // namespace opdiff

int main(int argc, char** argv) {
  using namespace opdiff;
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // A file that took the place of a closed stream would get what is printed.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  const Words words(argv + 1, argv + argc);
  Invocation invocation;
  ExitCode code = exit_ok;
  try {
    if (words == Words{worker_flag}) serve(services);
    code = invocation.run(words);
  } catch (const Unavailable& error) {
    code = invocation.refuse(error.what(), exit_nothing_judged);
  } catch (const std::exception& error) {
    code = invocation.refuse(error.what(), exit_usage);
  }
  if (interruption() != 0) return 128 + interruption();
  if (invocation.is_rank) wait_for_other_ranks();
  return code;
}
