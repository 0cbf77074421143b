#include "opdiff/tensor.hpp"

#include <fmt/ranges.h>

#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

std::vector<std::byte> encoded(DType dtype, const Shape& shape, std::span<const double> values) {
  if (element_count(shape) != std::ssize(values)) {
    throw Error(
        fmt::format("a tensor of shape {} cannot hold {} values", to_string(shape), values.size()));
  }
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  encode_all(dtype, values, bytes.data());
  return bytes;
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      throw Error(
          fmt::format("shape {} has a negative size or too many elements", to_string(shape)));
    }
  }
  return count;
}

std::string to_string(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

Layout Layout::dense(const Shape& shape) {
  Layout layout{shape, Shape(shape.size()), 0};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    layout.strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return layout;
}

bool Layout::is_dense() const {
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != stride) return element_count(shape) == 0;
    stride *= shape[axis];
  }
  return true;
}

Layout Layout::broadcast_to(const Shape& larger) const {
  Layout result{larger, Shape(larger.size()), offset};
  const std::size_t added = larger.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == larger[added + axis]) result.strides[added + axis] = strides[axis];
  }
  return result;
}

Layout Layout::transposed(const Shape& order) const {
  Layout result{{}, {}, offset};
  for (const std::int64_t axis : order) {
    result.shape.push_back(shape.at(axis));
    result.strides.push_back(strides.at(axis));
  }
  return result;
}

std::int64_t Layout::position(std::int64_t index) const {
  std::int64_t result = offset;
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    result += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return shape.empty() ? result : result + (index * strides[0]);
}

std::int64_t Layout::extent() const {
  if (element_count(shape) == 0) return offset;
  std::int64_t last = offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    last += (shape[axis] - 1) * std::max<std::int64_t>(strides[axis], 0);
  }
  return last + 1;
}

Tensor::Tensor(DType dtype, const Shape& shape, std::span<const double> values)
    : Tensor(dtype, Layout::dense(shape), encoded(dtype, shape, values)) {}

Tensor::Tensor(DType dtype, Layout layout, std::vector<std::byte> storage)
    : Tensor(std::make_shared<std::vector<std::byte>>(std::move(storage)), dtype,
             std::move(layout)) {}

Tensor::Tensor(const std::shared_ptr<std::vector<std::byte>>& storage, DType dtype, Layout layout)
    : Tensor(dtype, std::move(layout), *storage, storage) {}

Tensor::Tensor(DType dtype, Layout layout, std::span<const std::byte> storage,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), layout_(std::move(layout)), storage_(storage), owner_(std::move(owner)) {
  require(shape().size() == layout_.strides.size(), "a layout needs one stride for each axis");
  std::int64_t first = layout_.offset;
  for (std::size_t axis = 0; axis < shape().size(); ++axis) {
    first += (shape()[axis] - 1) * std::min<std::int64_t>(layout_.strides[axis], 0);
  }
  require(element_count(shape()) == 0 ||
              (first >= 0 && layout_.extent() * size_of(dtype) <= std::ssize(storage_)),
          "a layout reaches outside its storage of {} bytes", storage_.size());
}

double Tensor::at(std::int64_t index) const {
  require(index >= 0 && index < element_count(shape()), "index {} is out of range", index);
  return decode(dtype_, storage_.data() + (layout_.position(index) * size_of(dtype_)));
}

std::vector<double> Tensor::values() const {
  if (!layout_.is_dense()) return gathered(dtype_, storage_.data(), layout_).values();
  std::vector<double> result(element_count(shape()));
  if (result.empty()) return result;
  decode_all(dtype_, storage_.data() + (layout_.offset * size_of(dtype_)), result);
  return result;
}

}  // namespace opdiff
