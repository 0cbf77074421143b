#include "trial/views.hpp"

#include "tensor/walk.hpp"

namespace opdiff {
namespace {

using MaybeLayout = std::optional<Layout>;

Shape long_axes(const Shape& shape) {
  Shape axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](std::int64_t axis) { return shape[axis] < 2; });
  return axes;
}

/// Some long axis: half of the time the last, which is the one that kernels vectorise.
std::int64_t some_axis(const Shape& axes, Random& random) {
  return random.below(2) == 0 ? axes.back() : random.pick(axes);
}

MaybeLayout unless_dense(const Layout& layout) {
  return layout.is_dense() ? std::nullopt : std::optional(layout);
}

/// With no gaps, and its axes in memory in `order`.
Layout stored_in(const Shape& shape, const Shape& order) {
  return Layout::dense(Layout::dense(shape).transposed(order).shape)
      .transposed(inverse_order(order));
}

/// The first elements along `axis` of a parent that has `size` of them.
Layout inside_parent(const Shape& shape, std::int64_t axis, std::int64_t size) {
  Shape parent = shape;
  parent[axis] = size;
  return {shape, Layout::dense(parent).strides};
}

MaybeLayout transposed(const Shape& shape, Random& random) {
  if (long_axes(shape).size() < 2 || element_count(shape) == 0) return std::nullopt;
  // Libraries have kernels of their own for orders that keep the batch axis first.
  Shape order = axis_range(0, std::ssize(shape));
  const bool batch_first = long_axes(sizes_of(shape, 1)).size() > 1 && random.below(2) == 0;
  for (;;) {
    order = random.shuffled(order);
    if (batch_first) std::iter_swap(order.begin(), std::ranges::find(order, 0));
    if (auto layout = unless_dense(stored_in(shape, order))) return layout;
  }
}

MaybeLayout channels_last(const Shape& shape, Random&) {
  if (shape.size() < 3) return std::nullopt;
  return unless_dense(stored_in(shape, order_with_last(std::ssize(shape), {1})));
}

MaybeLayout padded(const Shape& shape, Random& random) {
  if (shape.size() < 2) return std::nullopt;
  const std::int64_t row = shape.back();
  const std::int64_t size = random.pick<std::int64_t>({row + 1, row + 3, ((row / 16) + 1) * 16});
  return unless_dense(inside_parent(shape, std::ssize(shape) - 1, size));
}

MaybeLayout stepped(const Shape& shape, Random& random) {
  const Shape axes = long_axes(shape);
  if (axes.empty()) return std::nullopt;
  const std::int64_t axis = some_axis(axes, random);
  const std::int64_t step = random.between(2, 3);
  Layout layout = inside_parent(shape, axis, shape[axis] * step);
  layout.strides[axis] *= step;
  return unless_dense(layout);
}

MaybeLayout sliced(const Shape& shape, Random& random) {
  Shape axes = long_axes(shape);
  if (axes.size() < 2) return std::nullopt;
  axes.erase(axes.begin());
  const std::int64_t axis = random.below(2) == 0 ? axes[0] : random.pick(axes);
  const std::int64_t length = shape[axis];
  const std::int64_t size =
      random.pick<std::int64_t>({length + 1, 2 * length, 2 * length, 3 * length});
  Layout layout = inside_parent(shape, axis, size);
  layout.offset = random.between(0, size - length) * layout.strides[axis];
  return unless_dense(layout);
}

MaybeLayout offset(const Shape& shape, Random& random) {
  Layout layout = Layout::dense(shape);
  layout.offset = (2 * random.below(8)) + 1;
  return layout;
}

/// Kernels have a loop of their own for the innermost axis, so it and the others are two kinds.
enum class Along : bool { innermost, outer };

/// The innermost long axis with a few of the others, or a few of the others without it.
Shape axes_along(Along along, const Shape& shape, Random& random) {
  Shape axes = long_axes(shape);
  if (along == Along::outer && !axes.empty()) axes.pop_back();
  if (axes.empty()) return axes;
  const std::int64_t chosen = along == Along::outer ? random.pick(axes) : axes.back();
  std::erase_if(axes, [&](std::int64_t axis) { return axis != chosen && random.below(4) != 0; });
  return axes;
}

template <Along along>
MaybeLayout expanded(const Shape& shape, Random& random) {
  Shape stored = shape;
  for (const std::int64_t axis : axes_along(along, shape, random)) stored[axis] = 1;
  return unless_dense(Layout::dense(stored).broadcast_to(shape));
}

template <Along along>
MaybeLayout reversed(const Shape& shape, Random& random) {
  Layout layout = Layout::dense(shape);
  for (const std::int64_t axis : axes_along(along, shape, random)) {
    layout.offset += (shape[axis] - 1) * layout.strides[axis];
    layout.strides[axis] *= -1;
  }
  return unless_dense(layout);
}

MaybeLayout unit_strides(const Shape& shape, Random& random) {
  if (!contains(shape, 1)) return std::nullopt;
  Layout layout = Layout::dense(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) continue;
    const std::int64_t usual = layout.strides[axis];
    layout.strides[axis] =
        random.pick<std::int64_t>({usual == 1 ? 2 : 1, usual + 1, usual + 97, 3 * usual});
  }
  return layout;
}

/// As after a transpose that moves only axes of size 1. No element moves, but strides change.
MaybeLayout with_unit_stride(const Shape& shape, std::int64_t stride) {
  if (shape.size() < 3) return std::nullopt;
  Layout layout = Layout::dense(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) layout.strides[axis] = stride;
  }
  return layout.strides == Layout::dense(shape).strides ? std::nullopt : std::optional(layout);
}

/// `x[:, :n]` of a parent with 2n: its outer stride is a multiple of the dense one.
MaybeLayout first_of_two(const Shape& shape, Random&) {
  if (shape.size() != 4 || shape[1] < 2) return std::nullopt;
  return unless_dense(inside_parent(shape, 1, 2 * shape[1]));
}

}  // namespace

const ViewKind units_outermost{"units_outermost", [](const Shape& shape, Random&) {
                                 return with_unit_stride(shape, element_count(shape));
                               }};
const ViewKind units_innermost{
    "units_innermost", [](const Shape& shape, Random&) { return with_unit_stride(shape, 1); }};
const ViewKind first_half{"first_half", first_of_two};

const std::vector<ViewKind>& view_kinds() {
  static const std::vector<ViewKind> kinds{{"transposed", transposed},
                                           {"channels_last", channels_last},
                                           {"padded", padded},
                                           {"stepped", stepped},
                                           {"sliced", sliced},
                                           {"offset", offset},
                                           {"expanded", expanded<Along::innermost>, false},
                                           {"expanded_outer", expanded<Along::outer>, false},
                                           {"reversed", reversed<Along::innermost>},
                                           {"reversed_outer", reversed<Along::outer>},
                                           {"unit_strides", unit_strides}};
  return kinds;
}

const ViewKind& view_kind(std::string_view name) {
  return *std::ranges::find(view_kinds(), name, &ViewKind::name);
}

}  // namespace opdiff
