#include "io/npy.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "io/output_file.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint64_t max_header_bytes = 1 << 20;

bool numpy_lacks(DType dtype) {
  return dtype == DType::bf16 || is_tiny_float(dtype) || is_packed(dtype);
}

char kind_of(DType dtype) {
  if (dtype == DType::boolean) return 'b';
  return numpy_lacks(dtype) || !is_signed(dtype) ? 'u' : is_float(dtype) ? 'f' : 'i';
}

std::string dtype_text(const NpyHeader& header) {
  if (header.kind == 'V') return fmt::format("raw {}-byte items", header.item_size);
  if (header.kind == 'b' && header.item_size == 1) return "bool";
  return fmt::format("{}{}", header.kind, 8 * header.item_size);
}

/// Whether the file's items are those of `dtype`, bit for bit.
bool holds_bits_of(const NpyHeader& header, DType dtype) {
  if (header.item_size != size_of(dtype)) return false;
  if (header.kind == kind_of(dtype)) return true;
  // ml_dtypes saves e5m2 as "f1", and its other types as raw bytes.
  if (header.kind == 'f') return dtype == DType::e5m2;
  return numpy_lacks(dtype) && header.kind != 'b';
}

/// An empty array's other sizes are held to the limit too, since they make its strides.
void check_data_bytes(const NpyHeader& header, std::uint64_t present) {
  double reach = static_cast<double>(header.item_size);
  for (const std::int64_t size : header.shape) {
    reach *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  const double claimed = contains(header.shape, 0) ? 0 : reach;
  const std::string type = fmt::format("{}[{}]", dtype_text(header), to_string(header.shape));
  require(claimed == static_cast<double>(present),
          "{}its header claims {:.0f} bytes for {}, and {} follow it",
          claimed > static_cast<double>(present) ? "it is truncated: " : "", claimed, type,
          present);
  require(reach <= Array::max_bytes, "{} is larger than the limit of {} MiB", type,
          Array::max_bytes >> 20);
}

NpyHeader read_header(const ByteReader& read, std::uint64_t size) {
  require(size > 0, "it is empty");
  const auto next = [&](std::uint64_t count) {
    require(count <= size, "it is truncated: its header needs {} more bytes, and {} are left",
            count, size);
    require(count <= max_header_bytes, "its header is longer than the limit of 1 MiB");
    size -= count;
    return read_text(read, count);
  };
  const std::string start = next(std::min(size, magic.size()));
  if (!magic.starts_with(start)) {
    refuse_other_formats(start + next(std::min<std::uint64_t>(size, 40)));
    throw Error("it is not a .npy file: it does not start as one");
  }
  const std::string version = next(2);
  require(version[0] >= 1 && version[0] <= 3 && version[1] == 0,
          "it is in version {}.{} of the .npy format, and opdiff reads 1.0, 2.0 and 3.0",
          static_cast<std::uint8_t>(version[0]), static_cast<std::uint8_t>(version[1]));
  const std::string field = next(version[0] == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  NpyHeader header = parse_npy_header(next(length));
  check_data_bytes(header, size);
  return header;
}

Tensor read_elements(const ByteReader& read, const NpyHeader& header, DType dtype) {
  const std::uint64_t size = element_count(header.shape) * header.item_size;
  // The buffer grows with what arrives, since an archive may lie about a member's size.
  std::vector<std::byte> bytes;
  while (bytes.size() < size) {
    const std::size_t done = bytes.size();
    bytes.resize(std::min(size, std::max<std::uint64_t>(4 * done, 1 << 20)));
    read(std::span(bytes).subspan(done));
  }
  for (auto item = bytes.begin(); header.big_endian && item != bytes.end();
       item += header.item_size) {
    std::reverse(item, item + header.item_size);
  }
  if (dtype == DType::boolean) {
    for (std::byte& item : bytes) item = std::min(item, std::byte{1});
  }
  if (!header.fortran_order) return {dtype, Layout::dense(header.shape), std::move(bytes)};
  Layout layout = Layout::dense({header.shape.rbegin(), header.shape.rend()});
  layout.shape = header.shape;
  std::ranges::reverse(layout.strides);
  return gathered(dtype, bytes.data(), layout);
}

/// Rounding here would judge other numbers than the kernel saw or made.
Tensor narrowed(const Tensor& wide, DType dtype) {
  const std::vector<double> values = wide.values();
  Tensor narrow(dtype, wide.shape(), values);
  const std::vector<double> kept = narrow.values();
  for (std::size_t i = 0; i < values.size(); ++i) {
    require(kept[i] == values[i] || (std::isnan(kept[i]) && std::isnan(values[i])),
            "it holds f32, and its element {} is {}, which is not a value of {}", i,
            static_cast<float>(values[i]), to_string(dtype));
  }
  return narrow;
}

/// One element in each byte: its four bits, or for i4 also its value as an i8.
Tensor checked_nibbles(const Tensor& codes, bool are_signed) {
  for (const std::byte code : codes.storage()) {
    const int value = are_signed ? static_cast<std::int8_t>(code) : static_cast<int>(code);
    require(are_signed ? value >= -8 && value < 8 : value < 16,
            "it holds {}, which {} cannot. Packed, its last axis would be half as long", value,
            to_string(codes.dtype()));
  }
  return {codes.dtype(), codes.shape(), codes.values()};
}

Tensor read_as(const ByteReader& read, const NpyHeader& header, DType dtype) {
  if (holds_bits_of(header, dtype)) {
    const Tensor elements = read_elements(read, header, dtype);
    return is_packed(dtype) ? checked_nibbles(elements, dtype == DType::i4 && header.kind == 'i')
                            : elements;
  }
  require(numpy_lacks(dtype), "it holds {}, and the graph has {}", dtype_text(header),
          to_string(dtype));
  require(holds_bits_of(header, DType::f32),
          "it holds {}, and the graph has {}; save that as f32, or its bits as u{}",
          dtype_text(header), to_string(dtype), 8 * size_of(dtype));
  return narrowed(read_elements(read, header, DType::f32), dtype);
}

}  // namespace

std::string read_text(const ByteReader& read, std::uint64_t count) {
  std::string text(count, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

Tensor read_data(const ByteReader& read, const NpyHeader& header, std::uint64_t size, DType dtype) {
  check_data_bytes(header, size);
  return read_as(read, header, dtype);
}

void refuse_other_formats(std::string_view start) {
  require(!start.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the data; `git lfs pull` fetches that");
  require(!start.starts_with('\x80'),
          "it is a Python pickle, which is never loaded; save it with numpy.save");
}

Array npy_array(const std::string& source, std::uint64_t size,
                const std::function<ByteReader()>& open) {
  const Shape shape = about(source, [&] { return read_header(open(), size).shape; });
  return {source, shape, [=](DType dtype) {
            return about(source, [&] {
              const ByteReader read = open();
              const NpyHeader header = read_header(read, size);
              require(header.shape == shape, "it changed while it was being read");
              return read_as(read, header, dtype);
            });
          }};
}

void write_npy(const Tensor& tensor, const std::filesystem::path& file) {
  const std::int64_t item_size = size_of(tensor.dtype());
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  item_size == 1 ? '|' : '<', kind_of(tensor.dtype()), item_size,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  // The data start at a multiple of 64 bytes.
  header.append(63 - ((magic.size() + 4 + header.size()) % 64), ' ').push_back('\n');
  const Tensor dense = gathered(tensor.dtype(), tensor.storage().data(), tensor.layout());
  std::ofstream stream(file, std::ios::binary);
  stream << magic << '\1' << '\0' << static_cast<char>(header.size())
         << static_cast<char>(header.size() >> 8) << header;
  stream.write(reinterpret_cast<const char*>(dense.storage().data()), std::ssize(dense.storage()));
  stream.close();
  if (!stream.good()) cannot_write(file);
}

}  // namespace opdiff
