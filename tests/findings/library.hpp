#pragma once

// The little that the reproductions share. They call oneDNN and nothing of opdiff.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

using enum dnnl::algorithm;
using Type = dnnl::memory::data_type;
using Dims = dnnl::memory::dims;
using Floats = std::vector<float>;

inline constexpr auto training = dnnl::prop_kind::forward_training;
inline constexpr float inf = std::numeric_limits<float>::infinity();
/// What fills outputs beforehand, and the gaps in inputs.
inline constexpr float mark = 777;

inline const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// A view of `data`, which is in the order of memory.
template <class T = float>
struct Tensor {
  Tensor(const Dims& dims, const Dims& strides, std::vector<T> data, Type type = Type::f32)
      : desc(dims, type, strides), data(std::move(data)) {
    // Some of the faults write past the end.
    this->data.reserve(this->data.size() + 4096);
  }
  dnnl::memory operator*() { return {desc, cpu(), data.data()}; }

  dnnl::memory::desc desc;
  std::vector<T> data;
};

inline Floats marks(std::size_t count) { return Floats(count, mark); }

inline Floats counting(std::size_t count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline void run(const dnnl::primitive_desc_base& descriptor,
                const std::unordered_map<int, dnnl::memory>& arguments) {
  dnnl::stream stream(cpu());
  dnnl::primitive(descriptor.get()).execute(stream, arguments);
  stream.wait();
}

/// Catch2 cannot skip from inside a CHECK, so call these first.
inline void known_in(int major, int minor) {
  if (dnnl::version()->major != major || dnnl::version()->minor != minor)
    SKIP("the fault is known in oneDNN " << major << "." << minor);
}

/// Which kernel oneDNN picks depends on the instruction set.
inline void known_in(const dnnl::primitive_desc_base& descriptor, std::string_view kernel) {
  if (!std::string_view(descriptor.impl_info_str()).starts_with(kernel))
    SKIP("the fault is in " << kernel << ", and this CPU gets " << descriptor.impl_info_str());
}

inline constexpr int post_operand = DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1;

inline dnnl::primitive_attr then_add(const Tensor<>& operand) {
  dnnl::post_ops post_ops;
  post_ops.append_binary(binary_add, operand.desc);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(post_ops);
  return attributes;
}
