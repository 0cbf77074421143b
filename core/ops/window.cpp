#include "ops/window.hpp"

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

constexpr std::int64_t largest_setting = 1 << 20;

Shape checked(const Shape& numbers, const char* name, std::size_t count, std::int64_t least) {
  require(numbers.size() == count && std::ranges::min(numbers) >= least &&
              std::ranges::max(numbers) <= largest_setting,
          "'{}' needs {} numbers, each from {} to {}", name, count, least, largest_setting);
  return numbers;
}

void set_output(Slide& s, const std::string& mode, bool ceil_mode) {
  const std::int64_t span = s.span();
  if (mode == "same") {
    const std::int64_t last = (s.input - 1) / s.stride * s.stride;
    const std::int64_t total = std::max<std::int64_t>(last + span - s.input, 0);
    s.before = total / 2;
    s.after = total - s.before;
  }
  const std::int64_t room = s.before + s.input + s.after - span;
  require(room >= 0 && s.input > 0, "the window is larger than the padded image");
  s.output = (room / s.stride) + 1;
  // Ceil mode adds a window for what is left over, if that window starts inside the image.
  if (ceil_mode && room % s.stride != 0 && s.place(s.output, 0) < s.input) {
    s.overhang = (s.output++ * s.stride) - room;
  }
}

/// For each window and element, its place clamped to the input.
Value places(const Slide& s) {
  Shape result;
  for (std::int64_t i = 0; i < index_count(s.output * s.kernel); ++i) {
    result.push_back(std::clamp<std::int64_t>(s.place(i / s.kernel, i % s.kernel), 0, s.input - 1));
  }
  return indices({s.output, s.kernel}, result);
}

/// Puts `filler` in the padding of `windows`, whose axes `axis` and the next are those of `s`.
Value padded(const Value& windows, const Slide& s, std::int64_t axis, double filler) {
  std::vector<double> inside(index_count(s.output * s.kernel));
  for (std::int64_t i = 0; i < std::ssize(inside); ++i) {
    inside[i] = s.inside(i / s.kernel, i % s.kernel) ? 1 : 0;
  }
  if (std::ranges::min(inside) == 1) return windows;
  Shape shape{s.output, s.kernel};
  shape.resize(windows.rank() - axis, 1);
  return select(constant(Tensor(DType::boolean, shape, inside)), windows, number(filler, windows));
}

/// All but the number of windows.
Window slides_of(const Attributes& a, const Shape& image, const Shape& kernel) {
  const std::size_t axes = kernel.size();
  require(axes >= 1 && axes <= 3, "a window slides along one, two or three axes");
  const Shape padding = checked(a.integers("padding"), "padding", 2 * axes, 0);
  Window window;
  for (std::size_t i = 0; i < axes; ++i) {
    window.push_back({.input = checked(image, "image", axes, 0)[i],
                      .kernel = checked(kernel, "kernel", axes, 1)[i],
                      .stride = checked(a.integers("stride"), "stride", axes, 1)[i],
                      .dilation = checked(a.integers("dilation"), "dilation", axes, 1)[i],
                      .before = padding[i],
                      .after = padding[i + axes]});
  }
  return window;
}

Window adaptive_window(const Shape& image, const Shape& size) {
  require(!size.empty() && size.size() <= 3, "'size' needs one, two or three numbers");
  Window window;
  for (std::size_t i = 0; i < size.size(); ++i) {
    Slide& s = window.emplace_back(Slide{.input = checked(image, "image", size.size(), 1)[i],
                                         .output = checked(size, "size", size.size(), 1)[i],
                                         .is_adaptive = true});
    for (std::int64_t place = 0; place < s.output; ++place) {
      while (s.inside(place, s.kernel)) ++s.kernel;
    }
  }
  return window;
}

}  // namespace

Window window_of(const Attributes& a, const Shape& image, const Shape& kernel) {
  Window window = slides_of(a, image, kernel);
  const std::string& mode = a.text("mode");
  require(mode == "explicit" ||
              ((mode == "same" || mode == "valid") && std::ranges::max(a.integers("padding")) == 0),
          "'mode' must be explicit, or else same or valid with no 'padding'");
  for (Slide& s : window)
    set_output(s, mode, a.entries().contains("ceil_mode") && a.integer("ceil_mode") != 0);
  return window;
}

Window pool_window(const Attributes& a, const Shape& image) {
  if (a.entries().contains("size")) return adaptive_window(image, a.integers("size"));
  const Window window = window_of(a, image, a.integers("kernel"));
  for (const Slide& s : window) {
    bool is_filled = std::max(s.before, s.after) < s.span();
    // A dilated window may also step over the whole image.
    for (std::int64_t i = 0; i < s.output && s.dilation > 1; ++i) {
      const std::int64_t first =
          std::max<std::int64_t>(s.dilation - 1 - s.place(i, 0), 0) / s.dilation;
      is_filled = is_filled && s.inside(i, first);
    }
    require(is_filled, "a window lies wholly in the padding");
  }
  return window;
}

std::size_t pool_axes(const Attributes& a) {
  return a.integers(a.entries().contains("size") ? "size" : "kernel").size();
}

Window transposed_window(const Attributes& a, const Shape& input, const Shape& kernel) {
  Window window = slides_of(a, input, kernel);
  const Shape extra = checked(a.integers("output_padding"), "output_padding", window.size(), 0);
  for (std::size_t i = 0; i < window.size(); ++i) {
    Slide& s = window[i];
    s.output = input[i];
    s.input = ((s.output - 1) * s.stride) + s.span() + extra[i] - s.before - s.after;
    require(s.output > 0 && s.input > 0, "the padding leaves no output");
  }
  return window;
}

Shape spatial_sizes(const Shape& shape, std::size_t axes) {
  require(shape.size() >= 2 + axes, "it takes [N, C] and {} more axes", axes);
  return sizes_of(shape, 2, 2 + static_cast<std::int64_t>(axes));
}

Shape each_slide(const Window& window, std::int64_t Slide::* member) {
  Shape numbers;
  for (const Slide& s : window) numbers.push_back(s.*member);
  return numbers;
}

Attributes plain_sliding(std::size_t axes) {
  return {{"stride", Shape(axes, 1)}, {"dilation", Shape(axes, 1)}, {"padding", Shape(2 * axes)}};
}

Value unfold(const Value& x, const Window& window, double filler) {
  Value windows = x;
  for (std::int64_t i = 0; i < std::ssize(window); ++i) {
    const std::int64_t axis = 2 + (2 * i);
    windows = padded(gather(windows, places(window[i]), axis), window[i], axis, filler);
  }
  return windows;
}

Value fold(const Value& windows, const Window& window) {
  Value x = windows;
  for (std::int64_t i = std::ssize(window); i-- > 0;) {
    const Slide& s = window[i];
    const std::int64_t axis = 2 + (2 * i);
    Shape shape = reduced_shape(x.shape(), {axis + 1}, false);
    shape[axis] = s.input;
    x = scatter_add(broadcast(number(0, x), shape), places(s), padded(x, s, axis, 0), axis);
  }
  return x;
}

}  // namespace opdiff
