#include <onnx/checker.h>

#include <charconv>
#include <cstring>
#include <fstream>

#include "io/onnx/messages.hpp"
#include "io/onnx/onnx.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace onnx_import {
namespace {

namespace fs = std::filesystem;

using Proto = onnx::TensorProto;
using Bytes = std::vector<std::byte>;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data are little-endian");

constexpr std::array<std::pair<int, DType>, 19> dtypes{{{Proto::DOUBLE, DType::f64},
                                                        {Proto::FLOAT, DType::f32},
                                                        {Proto::FLOAT16, DType::f16},
                                                        {Proto::BFLOAT16, DType::bf16},
                                                        {Proto::FLOAT8E4M3FN, DType::e4m3},
                                                        {Proto::FLOAT8E5M2, DType::e5m2},
                                                        {Proto::INT8, DType::i8},
                                                        {Proto::UINT8, DType::u8},
                                                        {Proto::INT32, DType::i32},
                                                        {Proto::INT64, DType::i64},
                                                        {Proto::BOOL, DType::boolean},
                                                        {Proto::INT16, DType::i16},
                                                        {Proto::UINT16, DType::u16},
                                                        {Proto::UINT32, DType::u32},
                                                        {Proto::UINT64, DType::u64},
                                                        {Proto::INT4, DType::i4},
                                                        {Proto::UINT4, DType::u4},
                                                        {Proto::FLOAT4E2M1, DType::e2m1},
                                                        {Proto::FLOAT8E8M0, DType::e8m0}}};

/// The low `size` bytes of each number: ONNX keeps every narrow type's bits in an int32.
template <class Numbers>
Bytes packed(const Numbers& numbers, std::size_t size) {
  Bytes bytes(numbers.size() * size);
  for (std::size_t i = 0; i * size < bytes.size(); ++i) {
    std::memcpy(&bytes[i * size], numbers.data() + i, size);
  }
  return bytes;
}

Bytes stored_bytes(const Proto& proto, DType dtype) {
  if (proto.has_raw_data()) {
    const auto raw = std::as_bytes(std::span(proto.raw_data()));
    return {raw.begin(), raw.end()};
  }
  if (dtype == DType::f64) return packed(proto.double_data(), sizeof(double));
  if (dtype == DType::f32) return packed(proto.float_data(), sizeof(float));
  if (dtype == DType::i64) return packed(proto.int64_data(), sizeof(std::int64_t));
  if (dtype == DType::u32 || dtype == DType::u64)
    return packed(proto.uint64_data(), size_of(dtype));
  return packed(proto.int32_data(), size_of(dtype));
}

/// Hugging Face's cache keeps a model and its data as links to files of one folder, `blobs`. This
/// is the file that `location` leads to, if it is such a link.
std::optional<fs::path> blob_of(const fs::path& model, const fs::path& location) {
  if (!fs::is_symlink(model) || location.is_absolute() ||
      std::find(location.begin(), location.end(), "..") != location.end()) {
    return std::nullopt;
  }
  std::error_code absent;
  fs::path blob = fs::canonical(model.parent_path() / location, absent);
  const fs::path blobs = fs::canonical(model).parent_path();
  if (blobs.filename() != "blobs" || blob.parent_path() != blobs) return std::nullopt;
  return blob;
}

fs::path external_file(const fs::path& owner, const std::string& location,
                       const std::string& tensor) {
  const fs::path model = fs::absolute(owner);
  const std::optional<fs::path> blob = blob_of(model, location);
  try {
    return onnx::checker::resolve_external_data_location(
        blob.value_or(model).parent_path(), blob ? blob->filename().string() : location, tensor);
  } catch (const onnx::checker::ValidationError& error) {
    throw Error(fmt::format(
        "its external data, '{}', must be a plain file within the model's folder, or a link into "
        "the same Hugging Face 'blobs' folder as the model. ONNX says: {}",
        location, error.what()));
  }
}

Bytes external_bytes(const Proto& proto, std::uint64_t needed, Files& files) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const auto number = [&](const std::string& key, std::uint64_t value) {
    if (!entries.contains(key)) return value;
    const std::string& text = entries[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    require(error == std::errc{} && end == text.data() + text.size(),
            "its external data have the {} '{}'", key, text);
    return value;
  };
  const std::filesystem::path path = external_file(files.own, entries["location"], proto.name());
  files.external.insert(path);
  const std::uint64_t offset = number("offset", 0);
  const std::uint64_t size = std::filesystem::file_size(path);
  const std::uint64_t length = number("length", needed);
  require(length == needed, "it needs {} bytes, but its external length is {}", needed, length);
  require(offset <= size && needed <= size - offset,
          "it needs {} bytes from {} on, but {} has only {}", needed, offset, path.string(), size);
  Bytes bytes(needed);
  std::ifstream stream(path, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  require(stream.good(), "cannot read {}", path.string());
  return bytes;
}

}  // namespace

std::variant<Foreign, DType> dtype_of(std::int64_t code) {
  for (const auto& [known, dtype] : dtypes) {
    if (known == code) return dtype;
  }
  const bool named = code == static_cast<int>(code) && Proto::DataType_IsValid(code);
  return Foreign{"the dtype " +
                 (named ? Proto::DataType_Name(static_cast<int>(code)) : std::to_string(code))};
}

int code_of(DType dtype) {
  return std::ranges::find(dtypes, dtype, &std::pair<int, DType>::second)->first;
}

void parse(const std::filesystem::path& file, google::protobuf::MessageLite& message,
           std::string_view kind) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  require(!error, "cannot read it as a file: {}", error.message());
  require(size > 0, "the file is empty");
  require(size <= INT32_MAX, "it is over protobuf's limit of 2 GiB; save it with external data");
  std::ifstream stream(file, std::ios::binary);
  require(stream.good(), "cannot read it: {}", std::strerror(errno));
  constexpr std::string_view pointer = "version https://git-lfs";
  std::string start(pointer.size(), '\0');
  stream.read(start.data(), std::ssize(start));
  require(start != pointer, "it is a Git LFS pointer, not {}; run `git lfs pull`", kind);
  stream.clear();
  stream.seekg(0);
  require(message.ParseFromIstream(&stream), "it is cut short, or is not {}", kind);
}

Attribute tensor_of(const Proto& proto, Files& files) {
  const auto type = dtype_of(proto.data_type());
  if (const auto* foreign = std::get_if<Foreign>(&type)) return *foreign;
  if (proto.has_segment()) return Foreign{"a tensor in segments"};
  if (proto.dims_size() > max_rank) return Foreign{fmt::format("rank {}", proto.dims_size())};
  const DType dtype = std::get<DType>(type);
  const Shape shape(proto.dims().begin(), proto.dims().end());
  // An empty tensor's other sizes still multiply, in its strides.
  Shape extent{size_of(dtype)};
  for (const std::int64_t size : shape) extent.push_back(size == 0 ? 1 : size);
  element_count(extent);
  const std::uint64_t needed = buffer_size(dtype, element_count(shape));
  Bytes bytes = proto.data_location() == Proto::EXTERNAL ? external_bytes(proto, needed, files)
                                                         : stored_bytes(proto, dtype);
  require(bytes.size() == needed, "{} needs {} bytes, but it holds {}",
          to_string(Type{dtype, shape}), needed, bytes.size());
  if (dtype == DType::boolean) {
    for (std::byte& bit : bytes) bit = std::min(bit, std::byte{1});
  }
  if (is_packed(dtype)) return from_buffer(dtype, shape, bytes);
  return Tensor(dtype, Layout::dense(shape), std::move(bytes));
}

}  // namespace onnx_import

OnnxTensor read_onnx_tensor(const std::filesystem::path& file) {
  using namespace onnx_import;
  return about<std::exception>(file, [&]() -> OnnxTensor {
    Proto proto;
    parse(file, proto, "an ONNX tensor");
    // A sequence or an optional value parses too, with its elements in the place of a segment.
    require(proto.has_data_type() && !proto.has_segment(),
            "it is cut short, or is not an ONNX tensor");
    Files files{file};
    const Attribute tensor = tensor_of(proto, files);
    if (const auto* foreign = std::get_if<Foreign>(&tensor))
      throw Error(foreign->what + " is not supported");
    return {proto.name(), std::get<Tensor>(tensor)};
  });
}

}  // namespace opdiff
