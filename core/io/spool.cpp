#include "io/spool.hpp"

#include <fcntl.h>

#include <array>

#include "io/output_file.hpp"
#include "tensor/random.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

struct Header {
  std::int64_t number = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

constexpr std::int64_t header_bytes = sizeof(Header);
constexpr std::int64_t slot_bytes = sizeof(std::int64_t);

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

Descriptor nameless_file(const std::filesystem::path& beside) {
  std::string name = beside.parent_path() / ".opdiff-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) cannot_write(beside);
  unlink(name.c_str());
  return file;
}

}  // namespace

Spool::Spool(Descriptor file, std::filesystem::path path)
    : path_(std::move(path)), file_(std::move(file)), index_(nameless_file(path_)) {}

Spool::Spool(const std::filesystem::path& path) : Spool(nameless_file(path), path) {}

void Spool::write(const Descriptor& file, std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(*file, bytes.data(), bytes.size(), offset);
    if (written < 0) cannot_write(path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void Spool::enter(std::int64_t number, std::size_t size) {
  if (number >= 0) write(index_, number * slot_bytes, bytes_of(end_ + 1));
  end_ += header_bytes + size;
}

void Spool::add(std::int64_t number, const std::string& bytes) {
  const Header header{number, bytes.size(), digest_of(bytes, number)};
  write(file_, end_, std::string(bytes_of(header)) + bytes);
  enter(number, bytes.size());
}

bool Spool::has(std::int64_t number) const {
  std::int64_t slot = 0;
  return pread(*index_, &slot, slot_bytes, number * slot_bytes) == slot_bytes && slot != 0;
}

std::optional<Spool::Item> Spool::read(std::int64_t offset, std::int64_t end) const {
  Header header;
  if (pread(*file_, &header, header_bytes, offset) != header_bytes ||
      std::cmp_greater(header.size, end - offset - header_bytes)) {
    return std::nullopt;
  }
  std::string bytes(header.size, '\0');
  if (pread(*file_, bytes.data(), bytes.size(), offset + header_bytes) != std::ssize(bytes) ||
      digest_of(bytes, header.number) != header.checksum) {
    return std::nullopt;
  }
  return Item{header.number, std::move(bytes)};
}

void Spool::visit(const Visitor& visitor) const {
  std::array<std::int64_t, 4096> slots{};
  for (std::int64_t offset = 0;; offset += sizeof slots) {
    const ssize_t got = pread(*index_, slots.data(), sizeof slots, offset);
    if (got < 0) cannot_write(path_);
    if (got == 0) return;
    for (const std::int64_t slot : std::span(slots).first(got / slot_bytes)) {
      if (slot == 0) continue;
      const std::optional<Item> record = read(slot - 1, end_);
      require(record.has_value(), "cannot write {}: its results do not read back", path_.string());
      visitor(record->number, record->bytes);
    }
  }
}

std::optional<std::string> Spool::first() const {
  const std::optional<Item> record = read(0, lseek(*file_, 0, SEEK_END));
  return record ? std::optional(record->bytes) : std::nullopt;
}

void Spool::recover(const Visitor& visitor) {
  const std::int64_t size = lseek(*file_, 0, SEEK_END);
  end_ = 0;
  while (const std::optional<Item> record = read(end_, size)) {
    enter(record->number, record->bytes.size());
    visitor(record->number, record->bytes);
  }
  if (ftruncate(*file_, end_) != 0) cannot_write(path_);
}

void Spool::clear() {
  end_ = 0;
  if (ftruncate(*file_, 0) != 0 || ftruncate(*index_, 0) != 0) cannot_write(path_);
}

}  // namespace opdiff
