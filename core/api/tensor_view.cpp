#include <algorithm>

#include "api/kernel_data.hpp"
#include "backend/operands.hpp"
#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// The strides between rows and within one. Nothing if the rows are not evenly spaced.
std::optional<Shape> matrix_strides(const TensorView& view) {
  if (view.count() == 0) return Shape{view.columns(), 1};
  std::optional<Layout> matrix =
      reshaped({view.shape, view.strides}, {view.rows(), view.columns()});
  if (!matrix) return std::nullopt;
  if (view.rows() == 1) matrix->strides[0] = view.columns();
  if (view.columns() == 1) matrix->strides[1] = 1;
  return matrix->strides;
}

}  // namespace

std::int64_t TensorView::count() const { return element_count(shape); }
std::int64_t TensorView::columns() const { return shape.empty() ? 1 : shape.back(); }

std::int64_t TensorView::rows() const {
  return shape.empty() ? 1 : element_count(sizes_of(shape, 0, std::ssize(shape) - 1));
}

std::int64_t TensorView::row_stride() const {
  const std::optional<Shape> matrix = matrix_strides(*this);
  require(matrix.has_value(), "with the strides {}, the rows of {} are not evenly spaced",
          list_text(strides), to_string(shape));
  return (*matrix)[0];
}

void* TensorView::first_element(std::size_t element_size) const {
  require(static_cast<std::int64_t>(element_size) == size_of(dtype),
          "data() was asked for elements of {} bytes, and the tensor is {}", element_size,
          to_string(dtype));
  require(!is_packed(dtype) || offset % 2 == 0, "the tensor starts in the middle of a byte");
  return static_cast<std::byte*>(buffer) + buffer_size(dtype, offset);
}

bool is_among(Layouts taken, const Layout& layout) {
  if (taken == Layouts::any) return true;
  if (layout.is_dense()) return taken != Layouts::aligned || layout.offset == 0;
  if (taken == Layouts::positive)
    return std::ranges::all_of(layout.strides, [](std::int64_t stride) { return stride > 0; });
  const TensorView view{.shape = layout.shape, .strides = layout.strides};
  const std::optional<Shape> matrix = matrix_strides(view);
  return taken == Layouts::rows && matrix && (*matrix)[1] == 1 && (*matrix)[0] >= view.columns();
}

}  // namespace opdiff
