#pragma once

// Shapes and axes, and visiting the elements of a layout.

#include <algorithm>
#include <array>

#include "opdiff/tensor.hpp"

namespace opdiff {

/// The shape that both broadcast to. Throws `Error` if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// first, first + 1, ..., last - 1.
Shape axis_range(std::int64_t first, std::int64_t last);

/// The sizes of the axes from `first` up to `last`, or to the end.
Shape sizes_of(const Shape& shape, std::int64_t first, std::int64_t last = max_rank);

inline Shape concatenated(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline bool contains(const Shape& numbers, std::int64_t number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

/// The order that puts `axes` after all the others.
Shape order_with_last(std::int64_t rank, const Shape& axes);

/// The order that undoes `order`.
Shape inverse_order(const Shape& order);

/// Drops axes of size 1 and joins neighbours, as far as all `layouts`, of one shape, allow.
void merge_axes(std::span<Layout> layouts);

/// Calls `visit(position)` for `count` elements in row-major order, from index `first` on.
template <class Visit>
void for_each_position(Layout layout, std::int64_t first, std::int64_t count, Visit visit) {
  if (count == 0) return;
  merge_axes({&layout, 1});
  const std::int64_t length = layout.shape.empty() ? 1 : layout.shape.back();
  const std::int64_t stride = layout.shape.empty() ? 0 : layout.strides.back();
  while (count > 0) {
    const std::int64_t run = std::min(count, length - (first % length));
    const std::int64_t start = layout.position(first);
    for (std::int64_t i = 0; i < run; ++i) visit(start + (i * stride));
    first += run;
    count -= run;
  }
}

template <class Visit>
void for_each_position(const Layout& layout, Visit visit) {
  for_each_position(layout, 0, element_count(layout.shape), visit);
}

/// Copies elements of `size` bytes, from index `first` on, out of `buffer` into `dense`.
void gather_bytes(const std::byte* buffer, const Layout& layout, std::int64_t size,
                  std::span<std::byte> dense, std::int64_t first = 0);
/// The reverse of `gather_bytes`.
void scatter_bytes(std::span<const std::byte> dense, const Layout& layout, std::int64_t size,
                   std::byte* buffer, std::int64_t first = 0);

/// A dense copy of the elements that `layout` picks from `buffer`.
Tensor gathered(DType dtype, const std::byte* buffer, const Layout& layout);
/// The elements of `x` from `origin` on, dense. They are copied unless they lie in one piece.
Tensor window_in(const Tensor& x, const Shape& origin, const Shape& shape);

/// Where a part of a tensor lies.
struct Position {
  Shape origin;
  Shape whole;

  /// The part's elements, of this shape, within the dense whole.
  Layout layout_of(const Shape& shape) const;
};

}  // namespace opdiff
