#pragma once

// For backends: where each value of a program lies.

#include "opdiff/backend.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

/// A tensor in one of a program's buffers.
struct TensorRef {
  DType dtype = DType::f32;
  Layout layout;
  std::size_t buffer = 0;

  const Shape& shape() const { return layout.shape; }
  std::int64_t rank() const { return std::ssize(layout.shape); }
  std::int64_t count() const { return element_count(layout.shape); }
  std::int64_t offset_in_bytes() const { return buffer_size(dtype, layout.offset); }
  /// The bytes from the start of its buffer to its last element.
  std::size_t extent_in_bytes() const { return buffer_size(dtype, layout.extent()); }
  TensorRef as(Layout other) const { return {dtype, std::move(other), buffer}; }
  /// With `axes` after all the others.
  TensorRef with_last(const Shape& axes) const {
    return as(layout.transposed(order_with_last(rank(), axes)));
  }
};

/// Thrown while compiling, for what a library cannot do. The backend then declines the program.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The inputs and outputs of `program`, by their ids.
std::map<ValueId, TensorRef> locate(const Program& program);

/// The operands of the first node, and then its results. None if one of them has no buffer.
std::vector<TensorRef> tensors_of_node(const Program& program);

/// The same elements with another shape, if strides can say so.
std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);

/// A built-in backend's device buffer, which can be lent to a user's kernel.
class NativeBuffer : public Buffer {
 public:
  virtual void* handle() = 0;
  /// The stream or queue whose work `Backend::read` waits for. It also makes the device current.
  virtual void* queue() = 0;
};

}  // namespace opdiff
