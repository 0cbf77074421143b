#pragma once

// The answers of a run, on the disk as they come, for --resume.

#include "runner/dispatch.hpp"
#include "runner/records.hpp"

namespace opdiff {

/// Beside the JSON report, or else in --out, or else beside another report. Empty if there is none.
std::filesystem::path journal_path(const Options& options);

class Journal {
 public:
  /// Nothing if the run has no place for one. With --resume, throws `Error` if the file is of
  /// other options, backends or builds; without, it starts the file anew.
  static std::unique_ptr<Journal> open(const Options& options,
                                       const std::vector<BackendInfo>& infos);

  Journal(std::filesystem::path path, Descriptor file);

  const std::filesystem::path& path() const { return path_; }
  /// Gives the listener each job of the earlier run, and returns the seconds that it had worked.
  double replay(const Workers::Listener& listener);
  bool has(std::int64_t number) const { return records_.has(number); }
  void add(const Job& job, const Replies& replies, double seconds);

 private:
  std::filesystem::path path_;
  Records records_;
};

}  // namespace opdiff
