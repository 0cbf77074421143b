#pragma once

// The reports of every command, which docs/reports.md describes.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "runner/tally.hpp"

namespace opdiff {

using Json = nlohmann::ordered_json;

class OutputFile;
class Records;

/// Writes what the command line asks for, which may be nothing. Results wait on the disk.
class Report {
 public:
  /// Throws `Error` if a file cannot be written, or is an input. An earlier report stays whole
  /// until `write`.
  explicit Report(const Options& options);
  ~Report();

  bool is_wanted() const { return results_ != nullptr; }

  /// Adds the results at one place, once. They are written in the order of their places, which are
  /// small numbers, and the same in a shard as in the whole run. In a shard each gets its `place`.
  void add(std::int64_t place, const std::vector<Json>& results);
  /// Gives one of those results more keys, or other values.
  void amend(std::int64_t place, const std::string& backend, const Json& fields);
  /// `summary` holds the command's own keys of the head, such as those of `summary_json`.
  void write(const Json& summary, double seconds);
  /// The same, with a whole head that is given.
  void write_as(const Json& head);
  const Options& options() const { return options_; }

 private:
  std::string amended(std::int64_t place, const std::string& line) const;
  void each_line(const std::function<void(const std::string&)>& visit) const;
  void write_json(std::ostream& stream, const Json& head) const;

  const Options& options_;
  std::string selection_;
  std::map<std::string, std::unique_ptr<OutputFile>> files_;  ///< by their options' names
  std::unique_ptr<Records> results_;
  std::map<std::int64_t, std::vector<std::pair<std::string, std::string>>> amendments_;
};

Json result_json(const Entry& entry, const std::string& backend, const Result& result);
/// `backends` and `pairs`. A shard's also hold what `merge` needs: the `bins` of each distribution
/// as [bin, count] pairs, and the `place` of each pair's trial.
Json summary_json(const RunTally& tally, const Options& options);

/// Makes the folder. Throws `Error` if it cannot be written.
void prepare_folder(const std::filesystem::path& folder);

}  // namespace opdiff
