#include <cstdio>

#include "backend/pool.hpp"
#include "runner/commands.hpp"
#include "runner/worker.hpp"

int main(int argc, char** argv) {
  using namespace opdiff;
  const auto refuse = [](const std::exception& error, ExitCode code) {
    std::fflush(stdout);
    std::fprintf(stderr, "runner: %s\n", error.what());
    return code;
  };
  try {
    const std::optional<Options> options = parse_options({argv + 1, argv + argc});
    if (!options) return exit_ok;
    for (const std::string& plugin : options->plugins) open_module(plugin);
    if (options->worker) serve(*options);
    return find_command(options->command).run(*options);
  } catch (const Unavailable& error) {
    return refuse(error, exit_nothing_judged);
  } catch (const std::exception& error) {
    return refuse(error, exit_usage);
  }
}
