#include <cstring>
#include <fstream>

#include "io/npy.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {

namespace fs = std::filesystem;

std::uint64_t size_of_file(const fs::path& file) {
  std::error_code error;
  require(!fs::is_other(file, error), "{}: it must be a file, not a pipe or a device",
          file.string());
  const std::uint64_t size = fs::file_size(file, error);
  require(!error, "{}: {}", file.string(), error.message());
  return size;
}

ByteReader file_reader(const fs::path& file, std::uint64_t offset) {
  const auto stream = std::make_shared<std::ifstream>(file, std::ios::binary);
  if (!*stream) throw Error(std::strerror(errno));
  stream->seekg(static_cast<std::streamoff>(offset));
  return [stream](std::span<std::byte> to) {
    require(stream->read(reinterpret_cast<char*>(to.data()), std::ssize(to)).good(),
            "it ended while it was being read");
  };
}

std::string extension_of(const fs::path& file) { return lower_case(file.extension()); }

Tensor Array::as(const Type& type, const std::string& name) const {
  Shape doubled = shape;
  if (!doubled.empty()) doubled.back() *= 2;
  if (is_packed(type.dtype) && shape != type.shape && doubled == type.shape)
    return from_buffer(type.dtype, type.shape, read(DType::u8).storage());
  require(shape == type.shape, "{}: its shape is {}, and the graph's '{}' is {}", source,
          to_string(shape), name, to_string(type));
  return read(type.dtype);
}

Array open_npy(const fs::path& file) {
  return npy_array(file, size_of_file(file), [file] { return file_reader(file); });
}

}  // namespace opdiff
