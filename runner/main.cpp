#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "backend/pool.hpp"
#include "runner/commands.hpp"
#include "runner/console.hpp"
#include "runner/interrupt.hpp"
#include "runner/ranks.hpp"
#include "runner/report.hpp"
#include "runner/worker.hpp"

namespace opdiff {
namespace {

ExitCode run_command(const std::vector<std::string>& arguments, std::optional<Options>& options) {
  const auto refuse = [&](const std::exception& error, ExitCode code) {
    complain(error.what());
    if (options && !options->worker) report_refusal(*options, error.what(), code);
    return code;
  };
  try {
    options = parse_options(arguments);
    if (!options) return exit_ok;
    if (!options->worker && (wants_report(*options) || !options->out.empty())) outlive_readers();
    for (const std::string& plugin : options->plugins) open_module(plugin);
    if (options->worker) serve(*options);
    return find_command(options->command).run(*options);
  } catch (const Unavailable& error) {
    return refuse(error, exit_nothing_judged);
  } catch (const std::exception& error) {
    return refuse(error, exit_usage);
  }
}

}  // namespace
}  // namespace opdiff

int main(int argc, char** argv) {
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // A file that took the place of a closed stream would get what is printed.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  std::optional<opdiff::Options> options;
  const int code = opdiff::run_command({argv + 1, argv + argc}, options);
  if (opdiff::interruption() != 0) return 128 + opdiff::interruption();
  if (options && options->is_rank) opdiff::wait_for_other_ranks();
  return code;
}
