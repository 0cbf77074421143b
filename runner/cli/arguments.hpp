#pragma once

// Commands, the options that each takes, and a command line that has been split by them.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace opdiff {

enum ExitCode : std::uint8_t { exit_ok, exit_failure, exit_usage, exit_nothing_judged };

using Words = std::vector<std::string>;

struct Option {
  const char* name;
  const char* value;  ///< what --help calls its value. Null if it takes none
  const char* help;
  bool repeats = false;
  bool is_input = false;  ///< it names a file that is read, which no report may replace
};

class Arguments;

struct Command {
  const char* name;
  const char* usage;    ///< what follows "runner"
  const char* summary;  ///< one line for --help
  const char* shared;   ///< the names of those of `shared_options` that it takes, between spaces
  ExitCode (*run)(const Arguments&);
  std::vector<Option> own;
};

/// Each accessor throws `Error` if the option's value is of another kind.
class Arguments {
 public:
  const Command* command = nullptr;
  Words operands;     ///< what follows the command
  Words input_files;  ///< the operands, and the values of the options that are inputs
  std::map<std::string, Words> values;

  bool takes(const std::string& option) const;
  bool has(const std::string& option) const { return values.contains(option); }
  /// Empty if it is not given.
  std::string text(const std::string& option) const;
  Words all(const std::string& option) const { return has(option) ? values.at(option) : Words{}; }
  /// The pieces between commas, each once.
  Words list(const std::string& option) const;
  std::optional<std::int64_t> integer(const std::string& option) const;
  std::optional<double> number(const std::string& option) const;
};

/// The same as `Arguments::list`, of any words.
Words split_at_commas(const Words& lists, const std::string& option);

/// The first command is the default. Throws `Error` for bad usage. Gives nothing once it has
/// answered --help or --version.
std::optional<Arguments> parse_arguments(const Words& words, std::span<const Command> commands);

/// The options that several commands take. options.cpp has them, and reads them.
const std::vector<Option>& shared_options();

}  // namespace opdiff
