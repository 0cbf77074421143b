#pragma once

// Reading and writing a tensor in any layout, as float, double or int64_t.

#include <cstring>
#include "opdiff/graph.hpp"
#include "tensor/number.hpp"
#include "tensor/packing.hpp"
#include "tensor/walk.hpp"

namespace opdiff::cpu {

struct View {
  DType dtype;
  Layout layout;
  std::byte* data;

  const Shape& shape() const { return layout.shape; }
  std::int64_t count() const { return element_count(layout.shape); }
  View as(Layout other) const { return {dtype, std::move(other), data}; }

  /// Elements in row-major order from index `first` on, bit for bit, as a `Tensor` holds them.
  std::vector<std::byte> read(std::int64_t first, std::int64_t count) const {
    std::vector<std::byte> raw(count * size_of(dtype));
    auto next = raw.begin();
    if (is_packed(dtype)) {
      for_each_position(layout, first, count,
                        [&](std::int64_t i) { *next++ = nibble_at(data, i); });
    } else {
      gather_bytes(data, layout, size_of(dtype), raw, first);
    }
    return raw;
  }

  void write(std::int64_t first, std::span<const std::byte> raw) const {
    if (!is_packed(dtype)) return scatter_bytes(raw, layout, size_of(dtype), data, first);
    auto next = raw.begin();
    for_each_position(layout, first, std::ssize(raw),
                      [&](std::int64_t i) { set_nibble(data, i, *next++); });
  }

  template <class T>
  std::vector<T> load(std::int64_t first, std::int64_t count) const {
    std::vector<T> values(count);
    if (is_native<T>()) {
      gather_bytes(data, layout, sizeof(T), std::as_writable_bytes(std::span(values)), first);
      return values;
    }
    std::vector<double> exact(count);
    decode_all(dtype, read(first, count).data(), exact);
    std::ranges::transform(exact, values.begin(), [](double x) { return static_cast<T>(x); });
    return values;
  }

  /// An integer keeps its low bits.
  template <class T>
  void store(std::int64_t first, const std::vector<T>& values) const {
    if (is_native<T>()) return write(first, std::as_bytes(std::span(values)));
    const std::size_t size = size_of(dtype);
    std::vector<std::byte> raw(values.size() * size);
    if (std::is_integral_v<T> && !is_float(dtype) && dtype != DType::boolean) {
      for (std::size_t i = 0; i < values.size(); ++i) std::memcpy(&raw[i * size], &values[i], size);
    } else {
      encode_all(dtype, std::vector<double>(values.begin(), values.end()), raw.data());
    }
    write(first, raw);
  }

 private:
  template <class T>
  bool is_native() const {
    return size_of(dtype) == sizeof(T) && is_float(dtype) == std::is_floating_point_v<T>;
  }
};

/// One node's operands and result.
struct Call {
  const Attributes& attributes;
  std::vector<View> in;
  View out;
};

using Kernel = void (*)(const Call&);
using Kernels = std::map<std::string, Kernel, std::less<>>;

Kernels elementwise_kernels();
Kernels structural_kernels();

/// Calls `work` with a zero of the type that `dtype` is computed in.
template <class Work>
void in_type_of(DType dtype, Work work) {
  if (dtype == DType::f64) return work(double{});
  if (is_float(dtype)) return work(float{});
  work(std::int64_t{});
}

/// Calls `work(first, count)` for runs that fit in the cache and add up to `total`.
template <class Work>
void in_chunks(std::int64_t total, Work work) {
  constexpr std::int64_t chunk = 4096;
  for (std::int64_t first = 0; first < total; first += chunk)
    work(first, std::min(chunk, total - first));
}

/// Integers wrap, so that an overflow is a wrong number and nothing worse.
template <class Op>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(Op{}(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)));
    } else {
      return Op{}(a, b);
    }
  }
};

using Add = Wrapping<std::plus<>>;
using Multiply = Wrapping<std::multiplies<>>;
inline constexpr auto smaller = [](auto a, auto b) { return std::isnan(b) || b < a ? b : a; };
inline constexpr auto larger = [](auto a, auto b) { return std::isnan(b) || b > a ? b : a; };

}  // namespace opdiff::cpu
