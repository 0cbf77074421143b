#pragma once

#include <span>

#include "runner/options.hpp"

namespace opdiff {

struct Command {
  const char* name;
  ExitCode (*run)(const Options&);
  const char* usage;    ///< what follows "runner"
  const char* summary;  ///< one line for --help
  const char* options;  ///< those that it takes, between spaces
};

std::span<const Command> commands();
/// Throws `Error` with the nearest name if there is no such command.
const Command& find_command(const std::string& name);

// Each is in the file of its name.
ExitCode bench_command(const Options& options);
ExitCode check_command(const Options& options);
ExitCode diff_command(const Options& options);
ExitCode judge_command(const Options& options);
ExitCode fuzz_command(const Options& options);
ExitCode replay_command(const Options& options);
ExitCode list_command(const Options& options);
ExitCode merge_command(const Options& options);
ExitCode sweep_command(const Options& options);

}  // namespace opdiff
