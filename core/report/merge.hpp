#pragma once

// Joins the shards of a run, or whole runs, into one report.

#include "report/json.hpp"

namespace opdiff {

class MergedReports {
 public:
  /// Throws `Error` if the files do not belong together, or if `target`, the file that is to be
  /// written, looks like one more of them.
  MergedReports(const std::vector<std::string>& files, const std::string& target);

  /// Gives each record once, in the order of the whole run.
  void drain(const RecordVisitor& visit);

  Head head;
  std::vector<std::string> notes;  ///< what the user should know, as sentences

  struct Held {
    std::string id;
    std::string backend;
    std::optional<std::int64_t> place;
    std::string line;  ///< empty once it has been joined to another
    std::string isa;
    bool is_joined = false;  ///< from several parts of a sweep

    Record record() const;
  };

  struct Part {
    std::string file;
    Head head;
    std::vector<Held> results;
  };

 private:
  std::vector<Part> parts_;
};

}  // namespace opdiff
