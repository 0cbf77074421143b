#include "io/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "platform/descriptor.hpp"
#include "tensor/text.hpp"

namespace opdiff {

namespace fs = std::filesystem;

void cannot_write(const fs::path& path) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

bool is_plain_file(const fs::path& path) {
  std::error_code missing;
  // /dev/stdout leads to a regular file when the shell has redirected it.
  const bool is_stream = path.parent_path() == "/dev" || path.parent_path() == "/dev/fd";
  return !path.empty() && !is_stream &&
         (!fs::exists(path, missing) || fs::is_regular_file(path, missing));
}

bool has_contents(const fs::path& path) {
  std::error_code absent;
  return is_plain_file(path) && fs::exists(path, absent) && !fs::is_empty(path, absent);
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot write {}: {}", folder.string(), error.message());
  if (access(folder.c_str(), W_OK) != 0) cannot_write(folder);
}

OutputFile::OutputFile(const fs::path& path) : path_(path) {
  std::error_code missing;
  if (fs::is_regular_file(path, missing)) path_ = fs::canonical(path);
  if (is_plain_file(path_)) draft_ = fmt::format("{}.{}.part", path_.string(), getpid());
  open();
  if (draft_.empty()) return;
  stream_.close();
  fs::remove(draft_);
}

OutputFile::~OutputFile() {
  std::error_code gone;
  if (!draft_.empty()) fs::remove(draft_, gone);
}

std::ostream& OutputFile::open() {
  if (!stream_.is_open()) stream_.open(draft_.empty() ? path_ : draft_);
  if (!stream_) cannot_write(path_);
  return stream_;
}

void OutputFile::close() {
  stream_.close();
  if (!stream_) cannot_write(path_);
  if (!draft_.empty() && fsync(*Descriptor(::open(draft_.c_str(), O_WRONLY))) != 0)
    cannot_write(path_);
}

void OutputFile::commit() {
  if (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0) cannot_write(path_);
}

}  // namespace opdiff
