// Pooling of [N, C, ...]. Any axes after those that slide are channels too, as in [N, C1, H, W,
// C0].

#include <utility>
#include "graph/idioms.hpp"
#include "ops/window.hpp"

namespace opdiff {
namespace {

Window window_on(const Value& x, const Attributes& a) {
  return pool_window(a, spatial_sizes(x.shape(), pool_axes(a)));
}

Shape sliding_axes(const Attributes& a) {
  return axis_range(2, 2 + static_cast<std::int64_t>(pool_axes(a)));
}

/// The axes of `unfold`'s result that lie within a window.
Shape within(const Attributes& a) {
  Shape axes = sliding_axes(a);
  for (std::int64_t& axis : axes) axis = (2 * axis) - 1;
  return axes;
}

Value max_windows(const Value& x, const Attributes& a) {
  return unfold(x, window_on(x, a), is_float(x.dtype()) ? -infinity : format_of(x.dtype()).lowest);
}

/// What each window's sum is divided by. The overhang of ceil mode never counts.
Value divisors(const Window& w, const Attributes& a, const Value& like) {
  const bool padding = a.entries().contains("count_padding") && a.integer("count_padding") != 0;
  Shape shape = each_slide(w, &Slide::output);
  index_count(element_count(shape));
  std::vector<double> counts{1};
  for (const Slide& s : w) {
    std::vector<double> along(s.output);
    for (std::int64_t i = 0; i < index_count(s.output * s.kernel); ++i) {
      const std::int64_t window = i / s.kernel;
      const std::int64_t k = i % s.kernel;
      along[window] +=
          (padding ? s.place(window, k) < s.input + s.after : s.inside(window, k)) ? 1 : 0;
    }
    for (const double outer : std::exchange(counts, {})) {
      for (const double count : along) counts.push_back(outer * count);
    }
  }
  shape.resize(like.rank() - 2, 1);
  return constant(Tensor(like.dtype(), shape, counts));
}

/// `dy` with an axis of size 1 for each axis within a window.
Value per_window(const Value& dy, const Window& w, const Attributes& a) {
  const Shape sizes = each_slide(w, &Slide::output);
  require(spatial_sizes(dy.shape(), w.size()) == sizes, "dy must be {} after its channels",
          to_string(sizes));
  Shape shape = dy.shape();
  for (const std::int64_t axis : within(a)) shape.insert(shape.begin() + axis, 1);
  return reshape(dy, shape);
}

Values max_pool(const Values& in, const Attributes& a) {
  return {max(max_windows(in[0], a), within(a))};
}

/// For each element of each window, its row-major index within its channel if it is the window's
/// maximum, and else -1.
Value places_of_maxima(const Value& x, const Attributes& a) {
  Shape shape = concatenated({1, 1}, spatial_sizes(x.shape(), pool_axes(a)));
  shape.resize(x.rank(), 1);
  const Value places = unfold(reshape(iota(element_count(shape)), shape), window_on(x, a), -1);
  const Value windows = max_windows(x, a);
  const Value is_maximum = equal(windows, max(windows, within(a), keep_dims));
  return select(maximum(is_maximum, not_equal(windows, windows)), places, -1);
}

/// Any of a window's tied maxima may be named.
Values max_pool_with_indices(const Values& in, const Attributes& a) {
  const Value places = places_of_maxima(in[0], a);
  const Value last = max(places, within(a));
  const Value first = min(select(places < 0, max(places, within(a), keep_dims), places), within(a));
  return {max_pool(in, a)[0], cast(either(first, {last}), DType::i64)};
}

/// 1 for each index that names no maximum of its window.
Value stray_indices(const Values& v, const Attributes& a) {
  if (!v[2]) return {};
  const Value named = per_window(cast(v[2], DType::i32), window_on(v[0], a), a);
  return 1 - max(cast(equal(places_of_maxima(v[0], a), named), DType::i32), within(a));
}

Values max_pool_grad(const Values& in, const Attributes& a) {
  const Window w = window_on(in[0], a);
  return {fold(
      call("max_grad", {max_windows(in[0], a), per_window(in[1], w, a)}, {{"axes", within(a)}}),
      w)};
}

Values avg_pool(const Values& in, const Attributes& a) {
  require_float(in[0].dtype());
  const Window w = window_on(in[0], a);
  return {sum(unfold(in[0], w, 0), within(a)) / divisors(w, a, in[0])};
}

Values avg_pool_grad(const Values& in, const Attributes& a) {
  const Window w = pool_window(a, a.integers("image"));
  spatial_sizes(in[0].shape(), w.size());
  const Value shares = per_window(in[0] / divisors(w, a, in[0]), w, a);
  Shape shape = shares.shape();
  for (std::size_t i = 0; i < w.size(); ++i) shape[within(a)[i]] = w[i].kernel;
  return {fold(broadcast(shares, shape), w)};
}

/// Pools; then, given a scale and an offset, rounds `y * scale + offset` to `dtype`.
Values quantized_max_pool(const Values& in, const Attributes& a) {
  const Value y = max_pool(in, a)[0];
  if (in.size() == 1) return {y};
  require(in.size() == 3, "a scale needs an offset");
  const auto per_channel = [&](const Value& v) {
    if (element_count(v.shape()) == 1) return reshape(v, {});
    const Shape others = concatenated({0}, sliding_axes(a));
    require_shape(v, reduced_shape(y.shape(), others, false), "a scale or offset per channel");
    return reshape(v, reduced_shape(y.shape(), others));
  };
  const Value scale = per_channel(in[1]);
  const Value scaled = a.integer("root_scale") != 0 ? y * scale * scale : y * scale;
  return {saturate(scaled + per_channel(in[2]), parse_dtype(a.text("dtype")))};
}

Attributes pooling(std::size_t axes) {
  return plain_sliding(axes)
      .with("kernel", Shape(axes, 2))
      .with("stride", Shape(axes, 2))
      .with("mode", "explicit")
      .with("ceil_mode", 0);
}

/// With `prefix` "" or "adaptive_".
void add_pools(const std::string& prefix, const Attributes& largest, const Attributes& average,
               std::vector<Op>& ops) {
  const auto through_maxima = [=](const Backward& b) {
    return call_all(prefix + "max_pool_grad", {b.x(), b.dy()}, b.attributes);
  };
  ops.push_back({.name = prefix + "max_pool",
                 .attributes = largest,
                 .define = max_pool,
                 .gradient = through_maxima});
  ops.push_back({.name = prefix + "max_pool_with_indices",
                 .attributes = largest,
                 .define = max_pool_with_indices,
                 .gradient = through_maxima,
                 .balance = stray_indices});
  ops.push_back({.name = prefix + "max_pool_grad",
                 .operands = {"x", "dy"},
                 .attributes = largest,
                 .define = max_pool_grad,
                 .balance = [](const Values& v, const Attributes& a) {
                   return sum(v[2], sliding_axes(a)) - sum(v[1], sliding_axes(a));
                 }});
  ops.push_back({.name = prefix + "avg_pool",
                 .attributes = average,
                 .define = avg_pool,
                 .gradient = [=](const Backward& b) {
                   const Shape image = spatial_sizes(b.x().shape(), pool_axes(b.attributes));
                   return call_all(prefix + "avg_pool_grad", {b.dy()},
                                   b.attributes.with("image", image));
                 }});
  ops.push_back({.name = prefix + "avg_pool_grad",
                 .operands = {"dy"},
                 .attributes = average.with("image", Shape{}),
                 .define = avg_pool_grad});
}

}  // namespace

std::vector<Op> pooling_ops() {
  std::vector<Op> ops{{.name = "quantized_max_pool",
                       .operands = {"x", "scale?", "offset?"},
                       .attributes = pooling(2).with("dtype", "i8").with("root_scale", 0),
                       .define = quantized_max_pool}};
  add_pools("", pooling(2), pooling(2).with("count_padding", 0), ops);
  for (Op& op : ops) {
    op.defaults = [defaults = op.attributes](const Attributes& given) {
      const Attributes lists = pooling(given.entries().contains("kernel") ? pool_axes(given) : 2);
      Attributes all = defaults;
      for (const auto& [name, value] : lists.entries()) all = all.with(name, value);
      return all;
    };
  }
  const Attributes adaptive{{"size", Shape{1, 1}}};
  add_pools("adaptive_", adaptive, adaptive, ops);
  return ops;
}

}  // namespace opdiff
