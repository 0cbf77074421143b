#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opdiff/error.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

// clang-format off
enum class DType : std::uint8_t {
  f64, f32, f16, bf16, e4m3, e5m2, i8, u8, i32, i64, boolean, i16, u16, u32, u64, i4, u4, e2m1, e8m0
};
// clang-format on

std::string_view to_string(DType dtype);
/// Bytes in one element of a `Tensor`, where a 4-bit element has the low half of a byte to itself.
std::int64_t size_of(DType dtype);
/// Bytes that `count` elements take in a backend's buffer. There 4-bit elements are packed two to a
/// byte, with the first in the low half, as in ONNX and PyTorch.
std::int64_t buffer_size(DType dtype, std::int64_t count);
bool is_float(DType dtype);

/// Reads the element at `from`. Exact, but for an integer beyond 2^53.
double decode(DType dtype, const std::byte* from);
/// Writes `value` at `to`. Floats round to nearest even; integers truncate and saturate.
void encode(DType dtype, double value, std::byte* to);

inline constexpr int max_rank = 8;

using Shape = std::vector<std::int64_t>;

std::int64_t element_count(const Shape& shape);
/// Such as "8x1027", or "scalar" for rank 0.
std::string to_string(const Shape& shape);

/// Where a tensor's elements lie in a buffer. Strides and offset count elements, not bytes.
struct Layout {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  /// Row-major with no gaps.
  static Layout dense(const Shape& shape);

  /// Whether the elements are row-major with no gaps, at any offset.
  bool is_dense() const;
  /// The same elements seen with a larger shape, by NumPy's broadcasting rule.
  Layout broadcast_to(const Shape& larger) const;
  /// Axis `i` of the result is axis `order[i]` of this one.
  Layout transposed(const Shape& order) const;
  /// The position in the buffer of the element with this row-major index.
  std::int64_t position(std::int64_t index) const;
  /// How many elements a buffer needs to hold this layout.
  std::int64_t extent() const;

  bool operator==(const Layout&) const = default;
};

/// An immutable tensor in host memory. Copies share their storage.
class Tensor {
 public:
  /// A dense tensor of `values`, converted as `encode` does.
  Tensor(DType dtype, const Shape& shape, std::span<const double> values);
  /// A view of `storage`, which must hold all of `layout`.
  Tensor(DType dtype, Layout layout, std::vector<std::byte> storage);
  /// The same, with no copy, of memory that `owner` keeps alive. Nothing may change it meanwhile.
  Tensor(DType dtype, Layout layout, std::span<const std::byte> storage,
         std::shared_ptr<const void> owner);

  DType dtype() const { return dtype_; }
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  std::span<const std::byte> storage() const { return storage_; }

  /// The element with this row-major index.
  double at(std::int64_t index) const;
  /// All elements in row-major order.
  std::vector<double> values() const;

 private:
  Tensor(const std::shared_ptr<std::vector<std::byte>>& storage, DType dtype, Layout layout);

  DType dtype_;
  Layout layout_;
  std::span<const std::byte> storage_;
  std::shared_ptr<const void> owner_;
};

/// The elements in row-major order, as a dense buffer holds them.
std::vector<std::byte> to_buffer(const Tensor& tensor);
/// The reverse. Throws `Error` unless there are `buffer_size` bytes.
Tensor from_buffer(DType dtype, const Shape& shape, std::span<const std::byte> bytes);

}  // namespace opdiff
#pragma GCC visibility pop
