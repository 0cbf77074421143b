#pragma once

// Takes the records of a run, and writes its report files, which docs/reference.md describes.

#include "io/output_file.hpp"
#include "io/spool.hpp"
#include "report/json.hpp"
#include "report/outcome.hpp"

namespace opdiff {

struct ReportFiles {
  /// By form: "json", "junit" or "html". There may be none.
  std::map<std::string, std::string> paths;
  std::vector<std::string> inputs;  ///< of the run, each as FILE or NAME=FILE
  bool spares_shards = false;       ///< whether an earlier report that is a shard must stay
};

/// Records wait on the disk.
class Report {
 public:
  /// Throws `Error` if a file cannot be written, or is anything but an earlier report of the same
  /// form. That stays whole until `write`.
  explicit Report(const ReportFiles& files);

  bool is_wanted() const { return spool_.has_value(); }

  /// Before the first record. The head's `named` says what must be judged.
  void start(Head first);
  /// Lists the records of one place, once. They are written in the order of their places, which are
  /// small numbers, and the same in a shard as in the whole run.
  void add(std::int64_t place, Records records);
  /// For a command with one result. Every shard concludes from it, and only the first lists it.
  void add_only(std::size_t backend, const Record& record);
  /// Has one of the records changed as it is written.
  void amend(std::int64_t place, const std::string& backend, RecordVisitor change);

  /// Of the records so far.
  Conclusion conclusion() const;
  Conclusion write();

  Head head;

 private:
  void each_line(const std::function<void(const std::string&)>& visit) const;
  void write_json(std::ostream& stream) const;

  Outcome outcome_{{}};
  bool has_all_ = false;                     ///< of the records, even as a shard
  std::map<std::string, OutputFile> files_;  ///< by form
  std::optional<Spool> spool_;
  std::map<std::int64_t, std::map<std::string, RecordVisitor>>
      amendments_;  ///< by place and backend
};

/// For a command that ends without its reports: replaces an earlier JUnit report or page, which may
/// say that all is well, by one that says why. Throws `Error` if that file must stay.
void write_refusal(const ReportFiles& files, const std::string& form, const Head& head,
                   const std::string& why);

}  // namespace opdiff
