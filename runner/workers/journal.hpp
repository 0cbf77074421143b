#pragma once

// The answers of a run, on the disk as they come, for --resume.

#include "io/spool.hpp"
#include "runner/workers/job.hpp"

namespace opdiff {

/// What a journal must have in common with the run that goes on from it.
struct RunIdentity {
  std::string options;
  std::string machinery;
  std::map<std::string, std::string> weights;
};

class Journal {
 public:
  /// Nothing if another run is writing the file. To resume, throws `Error` if the file is of
  /// another run; otherwise it starts the file anew.
  static std::unique_ptr<Journal> open(const std::filesystem::path& path,
                                       const RunIdentity& identity, bool resume);

  Journal(std::filesystem::path path, Descriptor file);

  const std::filesystem::path& path() const { return path_; }
  /// Gives the listener each job of the earlier run, and returns the seconds that it had worked.
  double replay(const Listener& listener);
  bool has(std::int64_t number) const { return spool_.has(number); }
  void add(const Job& job, const Records& records, double seconds);

 private:
  std::filesystem::path path_;
  Spool spool_;
};

}  // namespace opdiff
