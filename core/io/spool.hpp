#pragma once

// Numbered records in a file that only grows. Their index is a file too, so they take no memory.

#include <filesystem>
#include <functional>
#include <optional>

#include "platform/descriptor.hpp"

namespace opdiff {

class Spool {
 public:
  using Visitor = std::function<void(std::int64_t number, const std::string& bytes)>;

  /// In `file`, which is open at `path`.
  Spool(Descriptor file, std::filesystem::path path);
  /// In a file without a name, on the disk of `path`. Errors name that path.
  explicit Spool(const std::filesystem::path& path);

  /// Throws `Error` if the disk is full. One with a negative number is not indexed.
  void add(std::int64_t number, const std::string& bytes);
  bool has(std::int64_t number) const;
  /// In the order of their numbers.
  void visit(const Visitor& visitor) const;

  /// Nothing unless the file starts with a whole record.
  std::optional<std::string> first() const;
  /// Takes up what the file holds, as far as its records are whole, and cuts off the rest.
  void recover(const Visitor& visitor);
  void clear();

 private:
  struct Item {
    std::int64_t number;
    std::string bytes;
  };

  std::optional<Item> read(std::int64_t offset, std::int64_t end) const;
  void write(const Descriptor& file, std::int64_t offset, std::string_view bytes) const;
  /// Indexes the record that starts at `end_`, and steps over it.
  void enter(std::int64_t number, std::size_t size);

  std::filesystem::path path_;
  Descriptor file_;
  Descriptor index_;  ///< for each number, its record's offset plus 1
  std::int64_t end_ = 0;
};

}  // namespace opdiff
