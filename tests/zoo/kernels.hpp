#pragma once

// What the zoo's kernels are written with. All of this is right: the faults are in its callers.

#include <functional>

#include "opdiff/graph.hpp"
#include "ops/window.hpp"
#include "tensor/number.hpp"
#include "tensor/walk.hpp"

namespace opdiff::zoo {

using Index = std::int64_t;

inline constexpr Index lanes = 8;  ///< of the vectors that the kernels imitate
using Floats = std::vector<float>;
using Row = std::span<float>;

inline constexpr float inf = std::numeric_limits<float>::infinity();

/// A tensor in a buffer. Outside the buffer, loads give zero and stores are dropped, as with a
/// GPU's robust access: a kernel may go astray without harm, and without a crash to give it away.
struct Array {
  DType dtype;
  Layout layout;
  std::span<std::byte> memory;

  const Shape& shape() const { return layout.shape; }
  Index rank() const { return std::ssize(layout.shape); }
  Index count() const { return element_count(layout.shape); }
  /// Negative axes count from the back.
  Index size(Index axis) const { return layout.shape[axis < 0 ? axis + rank() : axis]; }
  Index& stride(Index axis) { return layout.strides[axis < 0 ? axis + rank() : axis]; }

  Array as(Layout other) const { return {dtype, std::move(other), memory}; }
  Array spread(const Shape& larger) const { return as(layout.broadcast_to(larger)); }
  Array with_last(const Shape& axes) const {
    return as(layout.transposed(order_with_last(rank(), axes)));
  }
  /// What a kernel sees that takes the first element's address and no strides.
  Array flat() const { return as({shape(), Layout::dense(shape()).strides, layout.offset}); }

  /// By position in the buffer.
  float load(Index position) const;
  void store(Index position, float value) const;
  /// All elements, in row-major order.
  Floats read() const;
  void write(const Floats& values) const;
};

/// One launch of a kernel.
struct Call {
  Attributes attributes;
  std::vector<Array> in;
  std::vector<Array> out;
  bool faulty = false;
  int threads = 1;
  int launch = 0;  ///< how often this executable has run before
};

float plus(float a, float b);
/// NaN if either is.
float larger(float a, float b);
float total(Row terms);
float largest(Row terms);
float dot(Row a, Row b);
void softmax_row(Row row);

/// The elementwise function of the first input.
void map(const Call& call, const std::function<float(float)>& f);
/// The elementwise function of two operands that broadcast.
Floats zipped(const Array& a, const Array& b, const std::function<float(float, float)>& f);

/// Calls `visit` for each of `count` equal parts of `values`.
void for_each_row(Floats& values, Index count, const std::function<void(Index, Row)>& visit);
/// Rewrites each row along the attribute `axis`.
void map_rows(const Call& call, const std::function<void(Row)>& rewrite);
/// `y * (dy - inner(y, dy))` along the attribute `axis`.
void softmax_grad(const Call& call, const std::function<float(Row, Row)>& inner);
/// Reduces over the attribute `axes`.
void reduce(const Call& call, const std::function<float(Row)>& join);
/// The batched matrix product, in row-major order.
Floats product(const Array& a, const Array& b, const std::function<float(Row, Row)>& inner = dot);

/// One window of a pool.
struct Patch {
  Index output;  ///< row-major, as `inputs` are
  Index plane;   ///< counts batch and channel
  Index row;
  Index column;
  Shape inputs;  ///< those that are not padding
};

Window pool_window(const Call& call);
void for_each_patch(const Shape& image, const Window& window,
                    const std::function<void(const Patch&)>& visit);
void max_pool(const Call& call, const Window& window, float start = -inf);
/// The mean of each window. `area` is the divisor where padding counts.
void avg_pool(const Call& call, const std::function<Index(const Patch&)>& area);
/// The part of a window that lies within the padded image.
Index padded_area(const Window& window, const Patch& patch);

/// `variance` gets a row and its mean.
void layer_norm(const Call& call, float epsilon, const std::function<float(Row, float)>& variance);
float two_pass_variance(Row row, float mean);

}  // namespace opdiff::zoo
