#pragma once

// Tensors in files: NumPy's .npy, and .safetensors. docs/judge.md says how bf16 and fp8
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

  /// `read`, which also refuses another shape. `name` is what the graph calls it. 4-bit elements
  /// may also be packed in a u8 array whose last axis is half as long.
  Tensor as(const Type& type, const std::string& name) const;
};

using Arrays = std::map<std::string, Array>;

/// Each of these throws `Error` with the file's name and the cause.
Array open_npy(const std::filesystem::path& file);
Arrays open_safetensors(const std::filesystem::path& file);
/// A tensor of any dtype and layout. bf16 and fp8 are written as unsigned integers, bit for bit.
void write_npy(const Tensor& tensor, const std::filesystem::path& file);

/// In lower case, such as ".onnx" for M.ONNX.
std::string extension_of(const std::filesystem::path& file);

}  // namespace opdiff
