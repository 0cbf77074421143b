#include "runner/commands.hpp"

#include "tensor/text.hpp"

namespace opdiff {

// Each is in the file of its name.
ExitCode check_command(const Options& options);
ExitCode list_command(const Options& options);

std::span<const Command> commands() {
  static const std::vector<Command> all{
      {"check", check_command, "[check] [GRAPH...]", "run the catalogue, or your own graphs",
       "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
       "reference json out shard resume in-process"},
      {"list", list_command, "list backends|ops|cases", "say what there is",
       "backends filter tags level seed dim jobs timeout set plugin known no-known rtol atol "
       "reference json out shard"},
  };
  return all;
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw unknown_name("command", name, names);
}

}  // namespace opdiff
