#pragma once

// The .npy format, from any stream of bytes.

#include "io/about.hpp"
#include "io/array.hpp"

namespace opdiff {

struct NpyHeader {
  char kind = 'f';  ///< NumPy's letter: f, i, u, b, or V for raw bytes
  std::int64_t item_size = 4;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary at the head of a .npy file. Throws `Error` with the cause.
NpyHeader parse_npy_header(std::string_view text);

/// Fills the span with the next bytes, or throws.
using ByteReader = std::function<void(std::span<std::byte>)>;

std::uint64_t size_of_file(const std::filesystem::path& file);
ByteReader file_reader(const std::filesystem::path& file, std::uint64_t offset = 0);
std::string read_text(const ByteReader& read, std::uint64_t count);

/// The next `size` bytes, which `header` describes, as a tensor of `dtype`.
Tensor read_data(const ByteReader& read, const NpyHeader& header, std::uint64_t size, DType dtype);

/// `open` starts at the first of the `size` bytes, each time that it is called.
Array npy_array(const std::string& source, std::uint64_t size,
                const std::function<ByteReader()>& open);

/// Throws `Error` if a file that starts with these bytes is known to be something else.
void refuse_other_formats(std::string_view start);

}  // namespace opdiff
