#pragma once

// Files that replace an earlier one only once they are whole.

#include <filesystem>
#include <fstream>

namespace opdiff {

/// Throws `Error` with the cause that `errno` gives.
[[noreturn]] void cannot_write(const std::filesystem::path& path);

/// Whether the path is of a regular file, or of none yet, and not of a device or a pipe.
bool is_plain_file(const std::filesystem::path& path);

/// Whether it is a regular file that is not empty.
bool has_contents(const std::filesystem::path& path);

/// Makes the folder. Throws `Error` if it cannot be written.
void prepare_folder(const std::filesystem::path& folder);

class OutputFile {
 public:
  /// Throws `Error` if `path` cannot be written. A device or a pipe is written directly.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Starts the draft, so that a run that is killed earlier leaves none.
  std::ostream& open();
  /// Throws `Error` unless all of the draft is on the disk.
  void close();
  /// After `close`: puts the draft in the file's place.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;  ///< empty for a device or a pipe
  std::ofstream stream_;
};

}  // namespace opdiff
