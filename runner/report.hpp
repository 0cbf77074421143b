#pragma once

// The reports of every command, which docs/reports.md describes.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "runner/named.hpp"
#include "runner/tally.hpp"

namespace opdiff {

using Json = nlohmann::ordered_json;

struct Conclusion;
class Outcome;
class OutputFile;
class Records;

/// Takes all results of a run, and writes what the command line asks for, which may be nothing.
/// Results wait on the disk.
class Report {
 public:
  /// Makes the folder of --out. Throws `Error` if a file cannot be written, or is anything but an
  /// earlier report of the same form. That stays whole until `write`.
  explicit Report(const Options& options);
  ~Report();

  bool is_wanted() const { return results_ != nullptr; }

  /// Before the first result: what must be judged, in place of `named_by(options)`.
  void expect(std::vector<Named> named);
  /// Adds the results at one place, once. They are written in the order of their places, which are
  /// small numbers, and the same in a shard as in the whole run. In a shard each gets its `place`.
  void add(std::int64_t place, const std::vector<Json>& results);
  /// For a command with one result. Every shard concludes from it, and only the first lists it.
  void add_only(const Json& result);
  /// Gives one of those results more keys, or other values.
  void amend(std::int64_t place, const std::string& backend, const Json& fields);
  /// `summary` holds the command's own keys of the head, such as those of `summary_json`.
  Conclusion write(const Json& summary, double seconds);
  /// The same, with a whole head that is given.
  Conclusion write_as(Json head);
  /// Of the results so far.
  Conclusion conclusion() const;
  const Options& options() const { return options_; }

 private:
  Json own_head() const;
  Conclusion concluded(Json head) const;
  std::string amended(std::int64_t place, const std::string& line) const;
  void each_line(const std::function<void(const std::string&)>& visit) const;
  void write_json(std::ostream& stream, const Json& head) const;

  const Options& options_;
  std::string selection_;
  std::map<std::string, std::string> weights_;
  std::unique_ptr<Outcome> outcome_;
  bool has_all_ = false;                                      ///< of the results, even as a shard
  std::map<std::string, std::unique_ptr<OutputFile>> files_;  ///< by their options' names
  std::unique_ptr<Records> results_;
  std::map<std::int64_t, std::vector<std::pair<std::string, std::string>>> amendments_;
};

/// Prints a line of the runner's own to standard error.
void complain(const std::string& message);
/// Prints what was left unjudged, and gives the exit code.
ExitCode announce(const Conclusion& conclusion);
/// For a command that ends without its reports: leaves no earlier JUnit report that says all is
/// well, nor, unless the usage or a file was bad, such a page. What it cannot replace stays.
void report_refusal(const Options& options, const std::string& message, ExitCode code);

Json result_json(const Entry& entry, const std::string& backend, const Result& result);
/// `backends` and `pairs`. A shard's also hold what `merge` needs: the `bins` of each distribution
/// as [bin, count] pairs, and the `place` of each pair's trial.
Json summary_json(const RunTally& tally, const Options& options);

/// Makes the folder. Throws `Error` if it cannot be written.
void prepare_folder(const std::filesystem::path& folder);

}  // namespace opdiff
