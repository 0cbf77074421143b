#pragma once

// The sliding windows of convolution and pooling. They slide along one to three axes, from axis 2
// on.

#include <vector>

#include "opdiff/graph.hpp"

namespace opdiff {

/// How a window slides along one axis.
struct Slide {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  std::int64_t overhang = 0;  ///< how far ceil mode takes the last window past the padding
  /// Whether the windows share the axis out evenly, and so differ in size. `kernel` is the largest.
  bool is_adaptive = false;

  /// Where element `k` of window `i` lies in the input. Padding lies outside it.
  std::int64_t place(std::int64_t i, std::int64_t k) const {
    return is_adaptive ? (i * input / output) + k : (i * stride) + (k * dilation) - before;
  }
  std::int64_t span() const { return ((kernel - 1) * dilation) + 1; }
  bool inside(std::int64_t i, std::int64_t k) const {
    return place(i, k) >= 0 &&
           place(i, k) < (is_adaptive ? (((i + 1) * input) + output - 1) / output : input);
  }
};

using Window = std::vector<Slide>;

/// From an op's attributes, and the sizes of its image and its kernel.
Window window_of(const Attributes& attributes, const Shape& image, const Shape& kernel);
/// Of a pool, which has the attribute "kernel", or else "size" for an adaptive one.
Window pool_window(const Attributes& attributes, const Shape& image);
/// Along how many axes that slides.
std::size_t pool_axes(const Attributes& attributes);
/// Of the convolution whose gradient is the transposed one with these attributes, on this input.
Window transposed_window(const Attributes& attributes, const Shape& input, const Shape& kernel);

/// The sizes of an image or of a kernel along the first `axes` that slide.
Shape spatial_sizes(const Shape& shape, std::size_t axes);
/// One member of each slide, such as `&Slide::output`.
Shape each_slide(const Window& window, std::int64_t Slide::* member);
/// The stride, the dilation and the padding that do nothing, for this many axes.
Attributes plain_sliding(std::size_t axes);

/// [N, C, H, W, ...] to [N, C, OH, KH, OW, KW, ...], with `filler` in the padding.
Value unfold(const Value& x, const Window& window, double filler);

/// The adjoint of `unfold`: adds each window back where it came from.
Value fold(const Value& windows, const Window& window);

}  // namespace opdiff
