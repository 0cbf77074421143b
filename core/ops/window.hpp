#pragma once

// The sliding windows of convolution and pooling. Height and width are axes 2 and 3.

#include <array>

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

  /// Where element `k` of window `i` lies in the input. Padding lies outside it.
  std::int64_t place(std::int64_t i, std::int64_t k) const {
    return (i * stride) + (k * dilation) - before;
  }
  bool inside(std::int64_t i, std::int64_t k) const {
    return place(i, k) >= 0 && place(i, k) < input;
  }
};

using Window = std::array<Slide, 2>;

/// From an op's attributes, and the heights and widths of its image and its kernel.
Window window_of(const Attributes& attributes, const Shape& image, const Shape& kernel);

/// The height and width of an image or of a kernel.
Shape plane_of(const Shape& shape);

/// [N, C, H, W, ...] to [N, C, OH, KH, OW, KW, ...], with `filler` in the padding.
Value unfold(const Value& x, const Window& window, double filler);
/// The adjoint of `unfold`: adds each window back where it came from.
Value fold(const Value& windows, const Window& window);

}  // namespace opdiff
