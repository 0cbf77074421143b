#include "load/named_graph.hpp"

#include "io/npy.hpp"
#include "io/onnx/onnx.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

Array array_of(const Tensor& tensor, const std::string& source) {
  return {source, tensor.shape(), [=](DType dtype) {
            require(dtype == tensor.dtype(), "{}: it holds {}, and the graph has {}", source,
                    to_string(tensor.dtype()), to_string(dtype));
            return tensor;
          }};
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

Arrays open_word(const std::string& word) {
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
    return {
        {named ? name : fs::path(file).stem().string(),
         kind == FileKind::proto ? array_of(read_onnx_tensor(file).tensor, file) : open_npy(file)}};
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

Arrays open_arrays(const std::vector<std::string>& words) {
  Arrays all;
  for (const std::string& word : words) {
    for (const auto& [name, array] : open_word(word)) {
      const auto [place, is_new] = all.emplace(name, array);
      require(is_new, "'{}' is given twice: by {} and by {}", name, place->second.source,
              array.source);
    }
  }
  return all;
}

}  // namespace opdiff
