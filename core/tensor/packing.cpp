#include "tensor/packing.hpp"

#include "tensor/number.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

std::vector<std::byte> packed_nibbles(std::span<const std::byte> codes) {
  std::vector<std::byte> packed((codes.size() + 1) / 2);
  for (std::int64_t i = 0; i < std::ssize(codes); ++i) set_nibble(packed.data(), i, codes[i]);
  return packed;
}

std::vector<std::byte> unpacked_nibbles(std::span<const std::byte> packed, std::int64_t count) {
  std::vector<std::byte> codes(count);
  for (std::int64_t i = 0; i < count; ++i) codes[i] = nibble_at(packed.data(), i);
  return codes;
}

std::int64_t buffer_size(DType dtype, std::int64_t count) {
  return is_packed(dtype) ? (count + 1) / 2 : count * size_of(dtype);
}

std::vector<std::byte> to_buffer(const Tensor& tensor) {
  std::vector<std::byte> dense(element_count(tensor.shape()) * size_of(tensor.dtype()));
  gather_bytes(tensor.storage().data(), tensor.layout(), size_of(tensor.dtype()), dense);
  return is_packed(tensor.dtype()) ? packed_nibbles(dense) : dense;
}

Tensor from_buffer(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  const std::int64_t count = element_count(shape);
  require(std::ssize(bytes) == buffer_size(dtype, count),
          "{}[{}] takes {} bytes, and {} were given", to_string(dtype), to_string(shape),
          buffer_size(dtype, count), bytes.size());
  return {
      dtype, Layout::dense(shape),
      is_packed(dtype) ? unpacked_nibbles(bytes, count) : std::vector(bytes.begin(), bytes.end())};
}

}  // namespace opdiff
