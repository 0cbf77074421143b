#include "backends/onednn/chain.hpp"

namespace opdiff::onednn {

dnnl::memory::desc describe(const TensorRef& x) {
  using Dnnl = dnnl::memory::data_type;
  static const std::map<DType, Dnnl> types{
      {DType::f64, Dnnl::f64},   {DType::f32, Dnnl::f32},      {DType::f16, Dnnl::f16},
      {DType::bf16, Dnnl::bf16}, {DType::e4m3, Dnnl::f8_e4m3}, {DType::e5m2, Dnnl::f8_e5m2},
      {DType::i8, Dnnl::s8},     {DType::u8, Dnnl::u8},        {DType::i32, Dnnl::s32},
      {DType::boolean, Dnnl::u8}};
  if (!types.contains(x.dtype)) throw Refusal("oneDNN has no " + std::string(to_string(x.dtype)));
  const Layout layout = with_rank(x, 1).layout;
  return {layout.shape, types.at(x.dtype), layout.strides};
}

TensorRef with_rank(const TensorRef& x, std::int64_t rank) {
  TensorRef result = x;
  Layout& layout = result.layout;
  std::int64_t stride = 1;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis)
    stride = std::max(stride, layout.shape[axis] * layout.strides[axis]);
  while (result.rank() < rank) {
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), stride);
  }
  return result;
}

TensorRef with_shape(const TensorRef& x, const Shape& shape) {
  const std::optional<Layout> layout = reshaped(x.layout, shape);
  if (!layout) throw Refusal("no strides give this view the shape that oneDNN needs");
  return x.as(*layout);
}

void refuse_i32(const TensorRef& x) {
  if (x.dtype == DType::i32)
    throw Refusal("oneDNN documents that it computes s32 in f32, which is not exact");
}

void Chain::add(const dnnl::primitive_desc_base& descriptor, std::vector<Binding> bindings) {
  bindings.insert(bindings.end(), post_bindings.begin(), post_bindings.end());
  post_bindings.clear();
  steps_.emplace_back(dnnl::primitive(descriptor.get()), std::move(bindings));
  implementation_ = descriptor.impl_info_str();
}

void Chain::run(std::span<Buffer* const> buffers) {
  for (const auto& [primitive, bindings] : steps_) {
    std::unordered_map<int, dnnl::memory> arguments;
    for (const Binding& binding : bindings) {
      arguments[binding.role] = binding.own;
      if (!binding.tensor) continue;
      std::byte* first = HostBackend::memory(*buffers[binding.tensor->buffer]).data() +
                         binding.tensor->offset_in_bytes();
      arguments[binding.role] = dnnl::memory(binding.desc, engine, first);
    }
    primitive.execute(stream_, arguments);
    stream_.wait();
  }
}

}  // namespace opdiff::onednn
