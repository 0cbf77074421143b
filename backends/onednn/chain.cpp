#include "backends/onednn/chain.hpp"
#include "tensor/number.hpp"

namespace opdiff::onednn {

dnnl::memory::desc describe(const TensorRef& x) {
  using Dnnl = dnnl::memory::data_type;
  static const std::map<DType, Dnnl> types{
      {DType::f64, Dnnl::f64},      {DType::f32, Dnnl::f32},      {DType::f16, Dnnl::f16},
      {DType::bf16, Dnnl::bf16},    {DType::e4m3, Dnnl::f8_e4m3}, {DType::e5m2, Dnnl::f8_e5m2},
      {DType::i8, Dnnl::s8},        {DType::u8, Dnnl::u8},        {DType::i32, Dnnl::s32},
      {DType::boolean, Dnnl::u8},   {DType::i4, Dnnl::s4},        {DType::u4, Dnnl::u4},
      {DType::e2m1, Dnnl::f4_e2m1}, {DType::e8m0, Dnnl::e8m0}};
  if (!types.contains(x.dtype)) throw Refusal("oneDNN has no " + std::string(to_string(x.dtype)));
  if (is_packed(x.dtype) && x.layout.offset % 2 != 0)
    throw Refusal("oneDNN's tensors start at a whole byte");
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

Binding image(int role, const TensorRef& x, bool blocked) {
  if (!blocked) return {role, x};
  const Shape& s = x.shape();
  if (x.rank() != 5 || s[4] != 16 || !x.layout.is_dense())
    throw Refusal("oneDNN's blocked images are dense, with 16 channels a block");
  return {role, x,
          dnnl::memory::desc({s[0], s[1] * s[4], s[2], s[3]}, describe(x).get_data_type(),
                             dnnl::memory::format_tag::nChw16c)};
}

void reorder(Chain& chain, const TensorRef& from, const TensorRef& to) {
  const dnnl::reorder::primitive_desc descriptor(chain.engine, describe(from), chain.engine,
                                                 describe(to), chain.attributes);
  chain.add(descriptor, {{DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}});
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
