// Interpolation. Each result is a weighted sum over the elements, or taps, near its coordinate.
// Kernels compute coordinates in floats, so the definitions do too, and each weight is a continuous
// function of its tap's distance. A coordinate near a whole number then has no jump.

#include <cmath>

#include <array>
#include <map>
#include "graph/idioms.hpp"

namespace opdiff {
namespace {

/// How far a tap may lie from the coordinate.
double reach_of(const std::string& mode) {
  require(mode == "nearest" || mode == "linear" || mode == "cubic",
          "'mode' must be nearest, linear or cubic");
  return mode == "cubic" ? 2 : 1;
}

/// The cubic one is Keys's, with the coefficient `a`.
Value weight_at(const Value& distance, const std::string& mode, double a) {
  if (mode == "linear") return maximum(1 - distance, 0);
  const Value d = minimum(distance, 2);
  return select(d <= 1, (((((a + 2) * d) - (a + 3)) * d) * d) + 1,
                a * (((((d - 5) * d) + 8) * d) - 4));
}

/// A kernel may leave out a tap of no weight, or let its NaN through.
Value weighted(const Value& weights, const Value& taps) {
  // A finite tap stays, since a weight of 0 still has a slope.
  const Value stays = maximum(abs(weights) > 0, abs(taps) < HUGE_VAL);
  return either(weights * select(stays, taps, 0), {weights * taps});
}

/// How `resize` maps one axis: result i lies at (i + centre) ratio - centre + shift.
class Stretch {
 public:
  Stretch(std::int64_t input, std::int64_t output, const Attributes& a)
      : input_(input), output_(index_count(output)), a_(a) {
    const std::string& coordinates = a.text("coordinates");
    require(coordinates == "half_pixel" || coordinates == "asymmetric" ||
                coordinates == "align_corners",
            "'coordinates' must be half_pixel, asymmetric or align_corners");
    const double scale = a.real("scale");
    require(input > 0 && output > 0 && (scale == 0 || (scale > 0x1p-24 && scale < 0x1p24)) &&
                std::abs(a.real("shift")) < 0x1p24,
            "a size, the scale or the shift is out of range");
    const auto from = static_cast<double>(input);
    const auto to = static_cast<double>(output);
    ratio_ = scale > 0 ? 1 / scale : from / to;
    width_ = a.integer("antialias") != 0 ? std::max(ratio_, 1.0) : 1;
    if (coordinates == "align_corners") ratio_ = output > 1 ? (from - 1) / (to - 1) : 0;
    centre_ = coordinates == "half_pixel" ? 0.5 : 0;
    reach_of(a.text("mode"));
  }

  bool changes_nothing() const {
    return input_ == output_ && (ratio_ == 1 || input_ == 1) && a_.real("shift") == 0;
  }

  /// The nearest element of each result, and then the other one that a kernel's rounding may find.
  std::array<Shape, 2> nearest() const {
    const std::map<std::string, std::pair<double, bool>> jumps{{"floor", {0, true}},
                                                               {"ceil", {1, false}},
                                                               {"half_up", {0.5, true}},
                                                               {"half_down", {0.5, false}}};
    if (!jumps.contains(a_.text("rounding")))
      throw unknown_name("rounding", a_.text("rounding"), keys_of(jumps));
    const auto [offset, ties_go_up] = jumps.at(a_.text("rounding"));
    int exponent = 0;
    const bool is_exact =
        (ratio_ == 0 || std::frexp(ratio_, &exponent) == 0.5) && a_.real("shift") == 0;
    std::array<Shape, 2> places;
    for (std::int64_t i = 0; i < output_; ++i) {
      const double moved = coordinate(i) + offset;
      const double gap = std::abs(moved - std::rint(moved));
      const double place = gap > 0x1p-40 * (1 + std::abs(moved))
                               ? std::floor(moved)
                               : std::rint(moved) - (ties_go_up ? 0 : 1);
      const bool is_unsure = !is_exact && gap <= doubt(i);
      places[0].push_back(clamped(place));
      places[1].push_back(clamped(is_unsure ? (2 * std::rint(moved)) - 1 - place : place));
    }
    return places;
  }

  /// The places of the taps and their weights, each [results, taps].
  std::pair<Value, Value> taps(DType dtype) const {
    const double reach = (reach_of(a_.text("mode")) * width_) + doubt(output_);
    const auto first = [&](std::int64_t i) { return std::floor(coordinate(i) - reach) + 1; };
    std::int64_t count = 1;
    for (std::int64_t i = 0; i < output_; ++i)
      count =
          std::max(count, static_cast<std::int64_t>(std::ceil(coordinate(i) + reach) - first(i)));
    std::vector<double> taps(index_count(output_ * count));
    std::vector<double> centres;
    Shape places;
    for (std::int64_t i = 0; i < std::ssize(taps); ++i) {
      taps[i] = first(i / count) + static_cast<double>(i % count);
      places.push_back(clamped(taps[i]));
      if (i < output_) centres.push_back(static_cast<double>(i) + centre_);
    }
    const Value at =
        (constant(Tensor(dtype, {output_, 1}, centres)) * ratio_) + (a_.real("shift") - centre_);
    const Value tap = constant(Tensor(dtype, {output_, count}, taps));
    Value weights = weight_at(width_ == 1 ? abs(at - tap) : abs(at - tap) / width_, a_.text("mode"),
                              a_.real("cubic_a"));
    const bool excludes = a_.integer("exclude_outside") != 0;
    if (excludes)
      weights = select(minimum(tap >= 0, tap < static_cast<double>(input_)), weights, 0);
    if (excludes || width_ > 1) weights = weights / sum(weights, {1}, keep_dims);
    return {indices({output_, count}, places), weights};
  }

  /// `nearest`, as two taps.
  std::pair<Value, Value> nearest_taps(DType dtype) const {
    const auto [usual, other] = nearest();
    Shape places;
    std::array<std::vector<double>, 2> weights;
    for (std::int64_t i = 0; i < output_; ++i) {
      const double is_sure = usual[i] == other[i] ? 1 : 0;
      places.insert(places.end(), {usual[i], other[i]});
      weights[0].insert(weights[0].end(), {1, 0});
      weights[1].insert(weights[1].end(), {is_sure, 1 - is_sure});
    }
    const auto table = [&](std::size_t k) {
      return constant(Tensor(dtype, {output_, 2}, weights[k]));
    };
    return {indices({output_, 2}, places),
            usual == other ? table(0) : either(table(0), {table(1)})};
  }

 private:
  double coordinate(std::int64_t i) const {
    return ((static_cast<double>(i) + centre_) * ratio_) - centre_ + a_.real("shift");
  }
  /// How far off that may be in f32: the ratio's rounding and two more, counted twice.
  double doubt(std::int64_t i) const {
    return 6 * 0x1p-24 *
           (((static_cast<double>(i) + centre_) * ratio_) + centre_ + std::abs(a_.real("shift")));
  }
  std::int64_t clamped(double place) const {
    return static_cast<std::int64_t>(std::clamp(place, 0.0, static_cast<double>(input_ - 1)));
  }

  std::int64_t input_;
  std::int64_t output_;
  const Attributes& a_;
  double ratio_ = 1;
  double centre_ = 0;
  double width_ = 1;  ///< by which antialiasing stretches the filter
};

/// The attribute "axes", or else the last ones.
Shape resized_axes(const Value& x, const Attributes& a, const char* sizes) {
  const auto count = std::ssize(a.integers(sizes));
  const Shape& axes = a.integers("axes");
  require(count > 0 && count <= x.rank() && (axes.empty() || std::ssize(axes) == count),
          "'{}' needs a number for each axis that is resized", sizes);
  return axes.empty() ? axis_range(x.rank() - count, x.rank()) : axes;
}

/// Weights [results, taps], where those are `axis` and the next of a tensor of this rank.
Value on_axis(const Value& weights, std::int64_t axis, std::int64_t rank) {
  Shape shape = weights.shape();
  shape.resize(rank - axis, 1);
  return reshape(weights, shape);
}

Values resize(const Values& in, const Attributes& a) {
  Value x = in[0];
  const Shape axes = resized_axes(x, a, "size");
  for (std::size_t i = axes.size(); i-- > 0;) {
    const std::int64_t axis = axes[i];
    const Stretch stretch(x.shape()[axis], a.integers("size")[i], a);
    if (stretch.changes_nothing()) continue;
    if (a.text("mode") == "nearest") {
      const auto [usual, other] = stretch.nearest();
      const auto at = [&](const Shape& places) {
        return gather(x, indices({std::ssize(places)}, places), axis);
      };
      x = usual == other ? at(usual) : either(at(usual), {at(other)});
    } else {
      require_float(x.dtype());
      const auto [places, weights] = stretch.taps(x.dtype());
      x = sum(weighted(on_axis(weights, axis, x.rank() + 1), gather(x, places, axis)), {axis + 1});
    }
  }
  if (a.text("mode") == "nearest" || !is_float(x.dtype())) return {x};
  // An infinite tap gives NaN in a + t (b - a), and where it is also its own neighbour of no
  // weight.
  return {either(x, {select(abs(x) < HUGE_VAL, x, NAN)})};
}

Values resize_grad(const Values& in, const Attributes& a) {
  Value dx = in[0];
  require_float(dx.dtype());
  const Shape axes = resized_axes(dx, a, "image");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t axis = axes[i];
    const Stretch stretch(a.integers("image")[i], dx.shape()[axis], a);
    if (stretch.changes_nothing()) continue;
    const auto [places, weights] =
        a.text("mode") == "nearest" ? stretch.nearest_taps(dx.dtype()) : stretch.taps(dx.dtype());
    Shape shape = dx.shape();
    shape.insert(shape.begin() + axis + 1, 1);
    const Value shares = on_axis(weights, axis, dx.rank() + 1) * reshape(dx, shape);
    shape = dx.shape();
    shape[axis] = a.integers("image")[i];
    dx = scatter_add(broadcast(number(0, dx), shape), places, shares, axis);
  }
  return {dx};
}

Values resize_gradient(const Backward& b) {
  Shape image;
  for (const std::int64_t axis : resized_axes(b.x(), b.attributes, "size"))
    image.push_back(b.x().shape()[axis]);
  Attributes a{{"image", image}};
  for (const auto& [name, value] : b.attributes.entries()) {
    if (name != "size") a = a.with(name, value);
  }
  return call_all("resize_grad", {b.dy()}, a);
}

/// The element that a whole coordinate of any size stands for, where the image is mirrored.
Value reflected(const Value& tap, double size, bool aligned) {
  const double period = std::max(aligned ? 2 * (size - 1) : 2 * size, 1.0);
  const Value phase =
      call("truncate_mod", {select(tap < 0, (aligned ? 0 : -1) - tap, tap), number(period, tap)});
  return select(phase < size, phase, (period - (aligned ? 0 : 1)) - phase);
}

/// The places and the weights of the taps along one axis, each [N, points, taps], for the grid's
/// values [N, points, 1].
std::pair<Value, Value> grid_taps(const Value& grid, double size, const Attributes& a) {
  const std::string& mode = a.text("mode");
  const std::string& padding = a.text("padding");
  require(padding == "zeros" || padding == "border" || padding == "reflection",
          "'padding' must be zeros, border or reflection");
  const bool aligned = a.integer("align_corners") != 0;
  Value at = aligned ? (grid + 1) * ((size - 1) / 2) : ((grid + 1) * (size / 2)) - 0.5;
  if (padding != "reflection") at = minimum(maximum(at, -3), size + 2);
  // The taps move on at a fraction that grids seldom have, and one more tap makes up for that.
  constexpr double lead = 0.2371;
  const double reach = reach_of(mode);
  const Value tap = mode == "nearest"
                        ? cast(call("round", {at}), DType::i32)
                        : cast(call("floor", {at + lead}), DType::i32) +
                              (iota(static_cast<std::int64_t>(2 * reach) + 1) - reach);
  Value weights = mode == "nearest" ? broadcast(number(1, at), at.shape())
                                    : weight_at(abs(at - cast(tap, at.dtype())), mode, -0.75);
  if (padding == "zeros") weights = select(minimum(tap >= 0, tap < size), weights, 0);
  return {
      padding == "reflection" ? reflected(tap, size, aligned) : minimum(maximum(tap, 0), size - 1),
      weights};
}

/// The grid's last axis names x's axes from the last to the first, each from -1 to 1.
Values grid_sample(const Values& in, const Attributes& a) {
  const auto& [x, grid] = std::tie(in[0], in[1]);
  require_float(x.dtype());
  const std::int64_t axes = x.rank() - 2;
  require(axes >= 1 && axes <= 3 && grid.rank() == x.rank() && grid.shape().back() == axes &&
              grid.shape()[0] == x.shape()[0],
          "it takes [N, C] and 1 to 3 more axes, and a grid [N, ..., that many]");
  const std::int64_t batch = x.shape()[0];
  const std::int64_t volume = element_count(sizes_of(x.shape(), 2));
  require(volume > 0 && batch * volume <= INT32_MAX, "the images must have from 1 to 2^31 places");
  const Shape size = sizes_of(grid.shape(), 1, axes + 1);
  const std::int64_t points = element_count(size);
  Value places = iota(batch, 3);
  Value weights;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const double length = count_over(x, {2 + axis});
    const auto [own_places, own_weights] =
        grid_taps(take(reshape(grid, {batch, points, axes}), 2, axes - 1 - axis, 1), length, a);
    const Shape all{batch, points, places.shape()[2] * own_places.shape()[2]};
    const auto outer = [](const Value& v) { return reshape(v, concatenated(v.shape(), {1})); };
    const auto inner = [&](const Value& v) { return reshape(v, {batch, points, 1, v.shape()[2]}); };
    places = reshape((outer(places) * length) + inner(own_places), all);
    weights = weights ? reshape(outer(weights) * inner(own_weights), all) : own_weights;
  }
  const Value rows =
      reshape(transpose(x, order_with_last(x.rank(), {1})), {batch * volume, x.shape()[1]});
  const Value y = sum(
      weighted(reshape(weights, concatenated(weights.shape(), {1})), gather(rows, places, 0)), {2});
  return {reshape(swap_last(y), concatenated({batch, x.shape()[1]}, size))};
}

}  // namespace

std::vector<Op> resampling_ops() {
  const Attributes resizing{
      {"axes", Shape{}},       {"mode", "linear"}, {"coordinates", "half_pixel"},
      {"rounding", "half_up"}, {"scale", 0.0},     {"shift", 0.0},
      {"cubic_a", -0.75},      {"antialias", 0},   {"exclude_outside", 0}};
  return {
      {.name = "resize",
       .attributes = resizing.with("size", Shape{}),
       .define = resize,
       .gradient = resize_gradient},
      {.name = "resize_grad",
       .operands = {"dy"},
       .attributes = resizing.with("image", Shape{}),
       .define = resize_grad},
      {.name = "grid_sample",
       .operands = {"x", "grid"},
       .attributes = {{"mode", "linear"}, {"padding", "zeros"}, {"align_corners", 0}},
       .define = grid_sample},
  };
}

}  // namespace opdiff
