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

}  // namespace opdiff
