#pragma once

// Tensors in files: NumPy's .npy and .npz, and .safetensors. docs/judge.md says how bf16 and fp8
// are stored.

#include <filesystem>
#include <functional>
#include <map>

#include "opdiff/graph.hpp"

namespace opdiff {

/// An array in a file. Only its header has been read, so a wrong one costs nothing.
struct Array {
  static constexpr std::int64_t max_bytes = std::int64_t{1} << 30;

  std::string source;  ///< such as "x.npy" or "all.npz:x", for messages
  Shape shape;
  /// Its elements, dense. A .npy file cannot say bf16 or fp8, so the caller says what it needs.
  /// Throws `Error`, naming `source`, if the file holds another dtype or is damaged.
  std::function<Tensor(DType)> read;

  /// `read`, which also refuses another shape. `name` is what the graph calls it.
  Tensor as(const Type& type, const std::string& name) const;
};

using Arrays = std::map<std::string, Array>;

/// Each of these throws `Error` with the file's name and the cause.
Array open_npy(const std::filesystem::path& file);
/// The members of the archive, by name. `only` picks one, where there are several.
Arrays open_npz(const std::filesystem::path& file, const std::string& only = "");
Arrays open_safetensors(const std::filesystem::path& file);
/// A tensor of any dtype and layout. bf16 and fp8 are written as unsigned integers, bit for bit.
void write_npy(const Tensor& tensor, const std::filesystem::path& file);

/// In lower case, such as ".onnx" for M.ONNX.
std::string extension_of(const std::filesystem::path& file);

/// A tensor that has been read already.
Array array_of(const Tensor& tensor, const std::string& source);

/// Reads ONNX's .pb, which is not this library's business.
using ReadProto = std::function<Tensor(const std::filesystem::path&)>;

/// The arrays that the words after --input or --output name. Each word is one of
///   NAME=FILE             a .npy or .pb file; or a .npz with that member, or with just one
///   NAME=FILE.npz:MEMBER
///   FILE.npz              every member, under its own name
///   FILE                  under the name of the file, less its extension
/// A .safetensors file may stand wherever a .npz does.
Arrays open_arrays(const std::vector<std::string>& words, const ReadProto& read_proto);

}  // namespace opdiff
