#include <cstring>
#include <fstream>

#include "arrays/npy.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

std::uint64_t size_of_file(const fs::path& file) {
  std::error_code error;
  require(!fs::is_other(file, error), "{}: it must be a file, not a pipe or a device",
          file.string());
  const std::uint64_t size = fs::file_size(file, error);
  require(!error, "{}: {}", file.string(), error.message());
  return size;
}

ByteReader file_reader(const fs::path& file) {
  const auto stream = std::make_shared<std::ifstream>(file, std::ios::binary);
  if (!*stream) throw Error(std::strerror(errno));
  return [stream](std::span<std::byte> to) {
    require(stream->read(reinterpret_cast<char*>(to.data()), std::ssize(to)).good(),
            "it ended while it was being read");
  };
}

/// By its first bytes, since `numpy.savez` into an open file keeps any name.
bool is_archive(const fs::path& file) {
  std::string start(std::min<std::uint64_t>(size_of_file(file), 48), '\0');
  about(file, [&] {
    require(!start.empty(), "it is empty");
    file_reader(file)(std::as_writable_bytes(std::span(start)));
    if (file.extension() != ".pb" || start.starts_with("version")) refuse_other_formats(start);
  });
  return start.starts_with("PK") && file.extension() != ".pb";
}

bool exists(const std::string& file) {
  std::error_code absent;
  return fs::exists(file, absent);
}

Arrays open_word(const std::string& word, const ReadProto& read_proto) {
  const std::size_t equals = exists(word) ? std::string::npos : word.find('=');
  const bool named = equals != std::string::npos;
  std::string file = named ? word.substr(equals + 1) : word;
  require(equals != 0 && !file.empty(), "'{}' is not of the form NAME=FILE", word);
  std::string member;
  if (const std::size_t colon = file.find(".npz:"); colon != std::string::npos && !exists(file)) {
    member = file.substr(colon + 5);
    file.resize(colon + 4);
  }
  const std::string name = named ? word.substr(0, equals) : member;
  if (!is_archive(file)) {
    require(fs::path(file).extension() != ".npz", "{}: it is not a .npz archive", file);
    return {{named ? name : fs::path(file).stem().string(),
             file.ends_with(".pb") ? array_of(read_proto(file), file) : open_npy(file)}};
  }
  Arrays members = open_npz(file, member.empty() ? name : member);
  if (!member.empty() && !members.contains(member)) {
    throw Error(file + ": " + unknown_name("member", member, keys_of(members)).what());
  }
  return name.empty() ? members : Arrays{{name, members.begin()->second}};
}

}  // namespace

Tensor Array::as(const Type& type, const std::string& name) const {
  require(shape == type.shape, "{}: its shape is {}, and the graph's '{}' is {}", source,
          to_string(shape), name, to_string(type));
  return read(type.dtype);
}

Array open_npy(const fs::path& file) {
  return npy_array(file, size_of_file(file), [file] { return file_reader(file); });
}

Array array_of(const Tensor& tensor, const std::string& source) {
  return {source, tensor.shape(), [=](DType dtype) {
            require(dtype == tensor.dtype(), "{}: it holds {}, and the graph has {}", source,
                    to_string(tensor.dtype()), to_string(dtype));
            return tensor;
          }};
}

Arrays open_arrays(const std::vector<std::string>& words, const ReadProto& read_proto) {
  Arrays all;
  for (const std::string& word : words) {
    for (const auto& [name, array] : open_word(word, read_proto)) {
      const auto [place, is_new] = all.emplace(name, array);
      require(is_new, "'{}' is given twice: by {} and by {}", name, place->second.source,
              array.source);
    }
  }
  return all;
}

}  // namespace opdiff
