#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalogue/case.hpp"
#include "check/reference.hpp"

namespace opdiff {

enum ExitCode : std::uint8_t { exit_ok, exit_failure, exit_usage, exit_nothing_judged };

/// One of `count` parts of a command's work.
struct Shard {
  std::int64_t index = 0;  ///< from 0, though users count from 1
  std::int64_t count = 1;

  /// Whether the job with this number falls to it. Neighbours cost much the same, so they part.
  bool has(std::int64_t number) const { return number % count == index; }
};

struct Options {
  std::vector<std::string> arguments;  ///< as they were typed
  std::string command = "check";
  std::vector<std::string> operands;  ///< what follows the command

  std::vector<std::string> backends;  ///< empty for all that are available
  std::vector<std::string> plugins;
  std::vector<std::string> settings;

  std::vector<std::string> filters;
  std::vector<std::string> tags;
  Level level = Level::quick;
  std::uint64_t seed = 1;
  std::map<std::string, Shape> dims;
  Shard shard;
  int local_rank = 0;    ///< among the ranks on this machine, under mpirun or srun
  bool is_rank = false;  ///< its shard is that of its rank

  std::vector<std::string> inputs;  ///< NAME=FILE, as typed
  std::vector<std::string> outputs;
  std::string contract;
  std::vector<std::string> dtypes;
  std::string range;
  std::optional<std::int64_t> graphs;
  std::optional<double> seconds;

  std::vector<std::string> known_files;
  bool no_known = false;
  std::optional<Tolerance> tolerance;
  std::string reference;

  int jobs = 1;
  double timeout = 0;
  std::string json;
  std::string junit;
  std::string html;
  std::string out;
  bool allow_partial = false;
  bool no_shrink = false;
  bool resume = false;
  bool in_process = false;
  bool worker = false;
  bool quiet_workers = false;  ///< their output is kept for messages, but not passed on
};

inline bool wants_report(const Options& options) {
  return !options.json.empty() || !options.junit.empty() || !options.html.empty();
}

/// The operands, if the command takes graphs.
std::vector<std::filesystem::path> graph_files(const Options& options);

std::string version();
const char* to_string(Level level);

/// Throws `Error` for bad usage. Gives nothing once it has answered --help or --version.
std::optional<Options> parse_options(const std::vector<std::string>& arguments);

std::string shell_word(const std::string& word);
/// For a shell line: the options that name this backend, and that set it up as in this run.
std::string backend_options(const Options& options, const std::string& backend);
/// The shell line that runs one trial on one backend as this run did.
std::string repeat_command(const Options& options, const std::string& id,
                           const std::string& backend);
/// The shell line that replays a failure which this run has saved.
std::string replay_command_line(const Options& options, const std::string& folder);

}  // namespace opdiff
