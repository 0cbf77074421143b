// Pooling of [N, C, H, W], and of the channel-blocked [N, C1, H, W, C0].

#include "graph/idioms.hpp"
#include "ops/window.hpp"

namespace opdiff {
namespace {

const Attributes pooling{{"kernel", Shape{2, 2}},
                         {"stride", Shape{2, 2}},
                         {"padding", Shape{0, 0, 0, 0}},
                         {"mode", "explicit"},
                         {"ceil_mode", 0}};
const Attributes averaging = pooling.with("count_padding", 0);

/// The axes of `unfold`'s result that lie within a window.
const Shape within{3, 5};

Window pool_window(const Attributes& a, const Shape& image) {
  const Window window = window_of(a, image, a.integers("kernel"));
  for (const Slide& s : window) {
    require(std::max(s.before, s.after) < s.kernel, "a window lies wholly in the padding");
  }
  return window;
}

Value max_windows(const Value& x, const Attributes& a) {
  const double least = is_float(x.dtype()) ? -infinity : format_of(x.dtype()).lowest;
  return unfold(x, pool_window(a, plane_of(x.shape())), least);
}

/// What each window's sum is divided by. The overhang of ceil mode never counts.
Value divisors(const Window& w, const Attributes& a, const Value& like) {
  const auto count = [&](const Slide& s, std::int64_t i) {
    const bool padding = a.integer("count_padding") != 0;
    const std::int64_t first = std::max(s.place(i, 0), padding ? -s.before : 0);
    return std::min(s.place(i, s.kernel), padding ? s.input + s.after : s.input) - first;
  };
  std::vector<double> counts(index_count(w[0].output * w[1].output));
  for (std::int64_t i = 0; i < std::ssize(counts); ++i) {
    counts[i] = static_cast<double>(count(w[0], i / w[1].output) * count(w[1], i % w[1].output));
  }
  Shape shape{w[0].output, w[1].output};
  shape.resize(like.rank() - 2, 1);
  return constant(Tensor(like.dtype(), shape, counts));
}

/// `dy` with an axis of size 1 for each axis within a window.
Value per_window(const Value& dy, const Window& w) {
  require(plane_of(dy.shape()) == Shape{w[0].output, w[1].output}, "dy must be {}x{} in its plane",
          w[0].output, w[1].output);
  Shape shape = dy.shape();
  for (const std::int64_t axis : within) shape.insert(shape.begin() + axis, 1);
  return reshape(dy, shape);
}

Values max_pool_grad(const Values& in, const Attributes& a) {
  const Window w = pool_window(a, plane_of(in[0].shape()));
  return {
      fold(call("max_grad", {max_windows(in[0], a), per_window(in[1], w)}, {{"axes", within}}), w)};
}

Values avg_pool(const Values& in, const Attributes& a) {
  require_float(in[0].dtype());
  const Window w = pool_window(a, plane_of(in[0].shape()));
  return {sum(unfold(in[0], w, 0), within) / divisors(w, a, in[0])};
}

Values avg_pool_grad(const Values& in, const Attributes& a) {
  const Window w = pool_window(a, a.integers("image"));
  plane_of(in[0].shape());
  const Value shares = per_window(in[0] / divisors(w, a, in[0]), w);
  Shape shape = shares.shape();
  shape[within[0]] = w[0].kernel;
  shape[within[1]] = w[1].kernel;
  return {fold(broadcast(shares, shape), w)};
}

/// Pools; then, given a scale and an offset, rounds `y * scale + offset` to `dtype`.
Values quantized_max_pool(const Values& in, const Attributes& a) {
  const Value y = max(max_windows(in[0], a), within);
  if (in.size() == 1) return {y};
  require(in.size() == 3, "a scale needs an offset");
  const auto per_channel = [&](const Value& v) {
    if (element_count(v.shape()) == 1) return reshape(v, {});
    require_shape(v, reduced_shape(y.shape(), {0, 2, 3}, false), "a scale or offset per channel");
    return reshape(v, reduced_shape(y.shape(), {0, 2, 3}));
  };
  const Value scale = per_channel(in[1]);
  const Value scaled = a.integer("root_scale") != 0 ? y * scale * scale : y * scale;
  return {saturate(scaled + per_channel(in[2]), parse_dtype(a.text("dtype")))};
}

}  // namespace

std::vector<Op> pooling_ops() {
  return {
      {.name = "max_pool",
       .attributes = pooling,
       .define = [](const Values& in,
                    const Attributes& a) { return Values{max(max_windows(in[0], a), within)}; },
       .gradient =
           [](const Backward& b) {
             return call_all("max_pool_grad", {b.x(), b.dy()}, b.attributes);
           }},
      {.name = "max_pool_grad",
       .operands = {"x", "dy"},
       .attributes = pooling,
       .define = max_pool_grad,
       .balance = [](const Values& v,
                     const Attributes&) { return sum(v[2], {2, 3}) - sum(v[1], {2, 3}); }},
      {.name = "avg_pool",
       .attributes = averaging,
       .define = avg_pool,
       .gradient =
           [](const Backward& b) {
             return call_all("avg_pool_grad", {b.dy()},
                             b.attributes.with("image", plane_of(b.x().shape())));
           }},
      {.name = "avg_pool_grad",
       .operands = {"dy"},
       .attributes = averaging.with("image", Shape{}),
       .define = avg_pool_grad},
      {.name = "quantized_max_pool",
       .operands = {"x", "scale?", "offset?"},
       .attributes = pooling.with("dtype", "i8").with("root_scale", 0),
       .define = quantized_max_pool},
  };
}

}  // namespace opdiff
