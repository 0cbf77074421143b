#pragma once

// The JSON report, which docs/reports.md describes, and the files saved for failures.

#include <filesystem>
#include <fstream>

#include "runner/tally.hpp"

namespace opdiff {

class JsonReport {
 public:
  /// Throws `Error` if `path` cannot be written. An earlier report stays whole until `write`.
  explicit JsonReport(const std::filesystem::path& path);
  JsonReport(const JsonReport&) = delete;
  JsonReport& operator=(const JsonReport&) = delete;
  ~JsonReport();

  void add(std::size_t index, const Entry& entry, std::size_t backend, const std::string& name,
           const Result& result);
  void write(const RunTally& tally, const Options& options, double seconds);

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;  ///< empty for a device or a pipe, which is written directly
  std::ofstream stream_;
  std::map<std::pair<std::size_t, std::size_t>, std::string> results_;
};

/// Makes the folder. Throws `Error` if it cannot be written.
void prepare_folder(const std::filesystem::path& folder);
/// Saves what the backend left for the first failure of each group.
void save_artifacts(const RunTally& tally, const std::filesystem::path& folder);

}  // namespace opdiff
