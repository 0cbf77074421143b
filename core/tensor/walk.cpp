#include "tensor/walk.hpp"

#include <cstring>
#include <numeric>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Calls `copy(position in bytes, index in bytes, bytes)` with a constant size where it can.
template <class Copy>
void for_each_piece(const Layout& layout, std::int64_t size, std::int64_t first, std::int64_t bytes,
                    Copy copy) {
  if (bytes == 0) return;
  if (layout.is_dense()) return copy((layout.offset + first) * size, 0, bytes);
  const auto each = [&](auto fixed) {
    std::int64_t index = 0;
    for_each_position(layout, first, bytes / fixed, [&](std::int64_t position) {
      copy(position * fixed, index++ * fixed, fixed);
    });
  };
  if (size == 4) return each(std::integral_constant<std::int64_t, 4>{});
  each(size);
}

Layout narrowed_to(Layout layout, const Shape& origin, const Shape& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    layout.offset += origin[axis] * layout.strides[axis];
  layout.shape = shape;
  return layout;
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& other = a.size() < b.size() ? a : b;
  for (std::size_t i = 0; i < other.size(); ++i) {
    std::int64_t& size = result[result.size() - other.size() + i];
    if (size == 1) size = other[i];
    if (other[i] != 1 && other[i] != size) {
      throw Error(fmt::format("shapes {} and {} do not broadcast", to_string(a), to_string(b)));
    }
  }
  return result;
}

Shape axis_range(std::int64_t first, std::int64_t last) {
  Shape axes(std::max<std::int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizes_of(const Shape& shape, std::int64_t first, std::int64_t last) {
  return {shape.begin() + first, shape.begin() + std::min<std::int64_t>(last, std::ssize(shape))};
}

Shape order_with_last(std::int64_t rank, const Shape& axes) {
  Shape order = axis_range(0, rank);
  std::erase_if(order, [&](std::int64_t axis) { return contains(axes, axis); });
  order.insert(order.end(), axes.begin(), axes.end());
  return order;
}

Shape inverse_order(const Shape& order) {
  Shape inverse(order.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

void merge_axes(std::span<Layout> layouts) {
  const std::size_t rank = layouts[0].shape.size();
  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t size = layouts[0].shape[axis];
    if (size == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(layouts, [&](const Layout& layout) {
                         return layout.strides[kept - 1] == layout.strides[axis] * size;
                       });
    if (!joins) ++kept;
    for (Layout& layout : layouts) {
      layout.shape[kept - 1] = joins ? layout.shape[kept - 1] * size : size;
      layout.strides[kept - 1] = layout.strides[axis];
    }
  }
  for (Layout& layout : layouts) {
    layout.shape.resize(kept);
    layout.strides.resize(kept);
  }
}

void gather_bytes(const std::byte* buffer, const Layout& layout, std::int64_t size,
                  std::span<std::byte> dense, std::int64_t first) {
  for_each_piece(layout, size, first, std::ssize(dense),
                 [&](std::int64_t position, std::int64_t index, auto bytes) {
                   std::memcpy(&dense[index], buffer + position, bytes);
                 });
}

void scatter_bytes(std::span<const std::byte> dense, const Layout& layout, std::int64_t size,
                   std::byte* buffer, std::int64_t first) {
  for_each_piece(layout, size, first, std::ssize(dense),
                 [&](std::int64_t position, std::int64_t index, auto bytes) {
                   std::memcpy(buffer + position, &dense[index], bytes);
                 });
}

Tensor gathered(DType dtype, const std::byte* buffer, const Layout& layout) {
  std::vector<std::byte> dense(element_count(layout.shape) * size_of(dtype));
  gather_bytes(buffer, layout, size_of(dtype), dense);
  return {dtype, Layout::dense(layout.shape), std::move(dense)};
}

Tensor window_in(const Tensor& x, const Shape& origin, const Shape& shape) {
  const Layout layout = narrowed_to(x.layout(), origin, shape);
  if (!layout.is_dense()) return gathered(x.dtype(), x.storage().data(), layout);
  const std::int64_t size = size_of(x.dtype());
  return {x.dtype(), Layout::dense(shape),
          x.storage().subspan(layout.offset * size, element_count(shape) * size),
          std::make_shared<Tensor>(x)};
}

Layout Position::layout_of(const Shape& shape) const {
  return narrowed_to(Layout::dense(whole), origin, shape);
}

}  // namespace opdiff
