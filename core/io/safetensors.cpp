// The format is the length of a JSON header in 8 bytes, the header, and then the tensors' bytes.

#include <nlohmann/json.hpp>
#include <set>

#include "io/npy.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t max_json_bytes = 100'000'000;  // as in the format's own library

struct Entry {
  std::string dtype;
  Shape shape;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

Shape sizes_in(const nlohmann::json& list) {
  require(list.is_array() && std::ranges::all_of(list, &nlohmann::json::is_number_unsigned) &&
              std::ranges::all_of(list.get<Shape>(), [](std::int64_t size) { return size >= 0; }),
          "its header is damaged: a shape or a pair of offsets is not a list of sizes");
  return list.get<Shape>();
}

std::map<std::string, Entry> entries_in(const std::string& text) {
  std::map<std::string, Entry> entries;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const Shape offsets = sizes_in(entry.at("data_offsets"));
      require(offsets.size() == 2 && offsets[0] <= offsets[1],
              "its header is damaged: the offsets of '{}' are not a start and an end", name);
      entries[name] = {entry.at("dtype").get<std::string>(), sizes_in(entry.at("shape")),
                       offsets[0], offsets[1]};
    }
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(fmt::format("its header is damaged: {:.200}", cause.substr(cause.find(' ') + 1)));
  }
  return entries;
}

/// The tensors must fill the `size` bytes after the header, with no gap and no overlap.
void check_offsets(const std::map<std::string, Entry>& entries, std::int64_t size) {
  std::multiset<std::pair<std::int64_t, std::int64_t>> spans;
  for (const auto& [name, entry] : entries) spans.emplace(entry.begin, entry.end);
  std::int64_t reached = 0;
  for (const auto& [begin, end] : spans) {
    require(begin == reached, "its header is damaged: tensors overlap, or leave a gap, at byte {}",
            reached);
    reached = end;
  }
  require(reached == size, "{}its header claims {} bytes of data, and {} follow it",
          reached > size ? "it is truncated: " : "", reached, size);
}

/// What a .npy file of the same bytes would say, so that both formats take the same dtypes.
NpyHeader as_npy(const Entry& entry, DType wanted) {
  require(entry.shape.size() <= max_rank, "it has more than {} axes", max_rank);
  if (std::set<std::string>{"BF16", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F4"}.contains(entry.dtype)) {
    const DType held = parse_dtype(entry.dtype);
    require(held == wanted, "it holds {}, and the graph has {}", to_string(held),
            to_string(wanted));
    return {.kind = 'V', .item_size = size_of(held), .shape = entry.shape};
  }
  const std::map<std::string, std::pair<char, int>> plain{
      {"F64", {'f', 8}}, {"F32", {'f', 4}}, {"F16", {'f', 2}}, {"I64", {'i', 8}},
      {"I32", {'i', 4}}, {"I16", {'i', 2}}, {"I8", {'i', 1}},  {"U64", {'u', 8}},
      {"U32", {'u', 4}}, {"U16", {'u', 2}}, {"U8", {'u', 1}},  {"BOOL", {'b', 1}}};
  require(plain.contains(entry.dtype), "its dtype {:?} is not one that opdiff has",
          entry.dtype.substr(0, 24));
  const auto [kind, item_size] = plain.at(entry.dtype);
  return {.kind = kind, .item_size = item_size, .shape = entry.shape};
}

Tensor tensor_of(const Entry& entry, const ByteReader& read, DType dtype) {
  NpyHeader header = as_npy(entry, dtype);
  const std::int64_t size = entry.end - entry.begin;
  if (entry.dtype != "F4") return read_data(read, header, size, dtype);
  header = {.kind = 'u', .item_size = 1, .shape = {size}};
  return from_buffer(dtype, entry.shape, read_data(read, header, size, DType::u8).storage());
}

std::string header_of(const std::filesystem::path& file, std::uint64_t size) {
  require(size >= length_bytes, "it is truncated: it has only {} bytes", size);
  const ByteReader read = file_reader(file);
  std::uint64_t length = 0;
  read(std::as_writable_bytes(std::span(&length, 1)));
  require(length <= max_json_bytes, "it is not a .safetensors file: it does not start as one");
  require(length <= size - length_bytes,
          "it is truncated: its header needs {} bytes, and {} are left", length,
          size - length_bytes);
  return read_text(read, length);
}

}  // namespace

Arrays open_safetensors(const std::filesystem::path& file) {
  const std::uint64_t size = size_of_file(file);
  return about(file, [&] {
    const std::string header = header_of(file, size);
    const std::uint64_t start = length_bytes + header.size();
    const std::map<std::string, Entry> entries = entries_in(header);
    check_offsets(entries, static_cast<std::int64_t>(size - start));
    require(!entries.empty(), "it holds no tensor");
    Arrays arrays;
    for (const auto& [name, entry] : entries) {
      const std::string source = file.string() + ":" + name;
      arrays[name] = {source, entry.shape, [file, source, start, entry](DType dtype) {
                        return about(source, [&] {
                          return tensor_of(entry, file_reader(file, start + entry.begin), dtype);
                        });
                      }};
    }
    return arrays;
  });
}

}  // namespace opdiff
