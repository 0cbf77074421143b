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
  const std::int64_t span = ((s.kernel - 1) * s.dilation) + 1;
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

}  // namespace

Window window_of(const Attributes& a, const Shape& image, const Shape& kernel) {
  const std::string& mode = a.text("mode");
  const Shape padding = checked(a.integers("padding"), "padding", 4, 0);
  require(mode == "explicit" || ((mode == "same" || mode == "valid") && padding == Shape(4)),
          "'mode' must be explicit, or else same or valid with no 'padding'");
  const bool dilated = a.entries().contains("dilation");
  Window window;
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i] = {.input = checked(image, "image", 2, 0)[i],
                 .kernel = checked(kernel, "kernel", 2, 1)[i],
                 .stride = checked(a.integers("stride"), "stride", 2, 1)[i],
                 .dilation = dilated ? checked(a.integers("dilation"), "dilation", 2, 1)[i] : 1,
                 .before = padding[i],
                 .after = padding[i + 2]};
    set_output(window[i], mode, a.entries().contains("ceil_mode") && a.integer("ceil_mode") != 0);
  }
  return window;
}

Shape plane_of(const Shape& shape) {
  require(shape.size() >= 4, "it takes [N, C, H, W]");
  return sizes_of(shape, 2, 4);
}

Value unfold(const Value& x, const Window& window, double filler) {
  const Value rows = padded(gather(x, places(window[0]), 2), window[0], 2, filler);
  return padded(gather(rows, places(window[1]), 4), window[1], 4, filler);
}

Value fold(const Value& windows, const Window& window) {
  const auto along = [](const Value& x, const Slide& s, std::int64_t axis) {
    Shape shape = reduced_shape(x.shape(), {axis + 1}, false);
    shape[axis] = s.input;
    return scatter_add(broadcast(number(0, x), shape), places(s), padded(x, s, axis, 0), axis);
  };
  return along(along(windows, window[1], 4), window[0], 2);
}

}  // namespace opdiff
