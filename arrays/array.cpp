#include <cctype>
#include <cstring>
#include <fstream>

#include "arrays/npy.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

enum class FileKind : std::uint8_t { npy, npz, safetensors, proto };

/// By its first bytes where they tell, since `numpy.savez` into an open file keeps any name.
FileKind kind_of_file(const fs::path& file) {
  const std::string extension = extension_of(file);
  const std::uint64_t size = size_of_file(file);
  return about(file, [&] {
    require(size > 0, "it is empty");
    const std::string start = read_text(file_reader(file), std::min<std::uint64_t>(size, 48));
    if (extension == ".pb" && !start.starts_with("version")) return FileKind::proto;
    // This comes first: the length that it starts with may look like a pickle's mark, or a zip's.
    if (start.find(std::string_view("\0\0\0\0{", 5)) == 4) return FileKind::safetensors;
    refuse_other_formats(start);
    if (start.starts_with("PK")) return FileKind::npz;
    require(extension != ".npz", "it is not a .npz archive");
    return extension == ".safetensors" ? FileKind::safetensors : FileKind::npy;
  });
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
  for (const std::string_view mark : {".npz:", ".safetensors:"}) {
    const std::size_t place = lower_case(file).find(mark);
    if (place == std::string::npos || exists(file)) continue;
    member = file.substr(place + mark.size());
    file.resize(place + mark.size() - 1);
  }
  const std::string name = named ? word.substr(0, equals) : member;
  const FileKind kind = kind_of_file(file);
  if (kind == FileKind::npy || kind == FileKind::proto) {
    return {{named ? name : fs::path(file).stem().string(),
             kind == FileKind::proto ? array_of(read_proto(file), file) : open_npy(file)}};
  }
  const std::string wanted = member.empty() ? name : member;
  Arrays members = kind == FileKind::npz ? open_npz(file, wanted) : open_safetensors(file);
  if (name.empty()) return members;
  if (member.empty() && members.size() == 1) return {{name, members.begin()->second}};
  if (!members.contains(wanted))
    throw Error(file + ": " + unknown_name("member", wanted, keys_of(members)).what());
  return {{name, members.at(wanted)}};
}

}  // namespace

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
