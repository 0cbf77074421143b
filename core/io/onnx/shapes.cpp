// Constants, shapes, and the ops that rearrange a tensor.

#include "io/onnx/call.hpp"

namespace opdiff::onnx_import {
namespace {

Value vector_of(const Shape& numbers) {
  return constant(Tensor(DType::i64, {std::ssize(numbers)},
                         std::vector<double>(numbers.begin(), numbers.end())));
}

Values literal(Call& c) {
  if (c.has("value_int")) return {reshape(vector_of({c.integer("value_int")}), {})};
  if (c.has("value_ints")) return {vector_of(c.get<Shape>("value_ints"))};
  if (c.has("value_float")) return {constant(c.get<double>("value_float"), DType::f32)};
  if (!c.has("value_floats")) return {constant(c.get<Tensor>("value"))};
  const auto values = c.get<std::vector<double>>("value_floats");
  return {constant(Tensor(DType::f32, {std::ssize(values)}, values))};
}

Values constant_of_shape(Call& c) {
  const Value x = c.has("value") ? constant(c.get<Tensor>("value")) : constant(0, DType::f32);
  return {broadcast(reshape(x, {}), c.integers(0))};
}

Values shape_of(Call& c) {
  const Shape& shape = c.type(0).shape;
  const std::int64_t rank = std::ssize(shape);
  const auto place = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = place(c.integer("start", 0));
  return {vector_of(sizes_of(shape, start, std::max(start, place(c.integer("end", rank)))))};
}

Values range(Call& c) {
  const double start = c.number(0);
  const double step = c.number(2);
  const double count = std::max(std::ceil((c.number(1) - start) / step), 0.0);
  require(count <= max_elements, "it has no end, or too many elements");
  const DType dtype = c.type(0).dtype;
  const DType working = compute_type(dtype);
  c.integer("stash_type", 1);
  const Value steps = cast(iota(static_cast<std::int64_t>(count)), working);
  return {cast(constant(start, working) + (steps * step), dtype)};
}

Values reshaped(Call& c) {
  Shape shape = c.integers(1);
  const bool zero_copies = !c.flag("allowzero");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || !zero_copies) continue;
    require(axis < c[0].shape().size(), "a 0 in the shape has no size to copy");
    shape[axis] = c[0].shape()[axis];
  }
  return {reshape(c[0], shape)};
}

Values flatten(Call& c) {
  const Shape& shape = c[0].shape();
  const std::int64_t axis = c.integer("axis", 1) == c[0].rank() ? c[0].rank() : c.axis(1);
  return {reshape(c[0],
                  {element_count(sizes_of(shape, 0, axis)), element_count(sizes_of(shape, axis))})};
}

Values squeeze(Call& c) {
  Shape shape = c[0].shape();
  const std::optional<Shape> given = c.list_or_input("axes", 1);
  if (!given) std::erase(shape, 1);
  const Shape axes = from_front(given.value_or(Shape{}), c[0].rank());
  for (const std::int64_t axis : axes) require(shape[axis] == 1, "axis {} is not of size 1", axis);
  return {reshape(c[0], reduced_shape(shape, axes, false))};
}

Values unsqueeze(Call& c) {
  Shape axes = c.has(1) ? c.integers(1) : c.get<Shape>("axes");
  axes = from_front(axes, c[0].rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Shape shape = c[0].shape();
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {reshape(c[0], shape)};
}

Values transposed(Call& c) {
  Shape reversed = axis_range(0, c[0].rank());
  std::ranges::reverse(reversed);
  return {transpose(c[0], c.list("perm", reversed))};
}

Values tile(Call& c) {
  Value x = c[0];
  const Shape repeats = c.integers(1);
  require(std::ssize(repeats) == x.rank(), "it needs a count for each axis");
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    const std::int64_t outer = element_count(sizes_of(shape, 0, axis));
    const std::int64_t inner = element_count(sizes_of(shape, axis));
    x = broadcast(reshape(x, {outer, 1, inner}), {outer, repeats[axis], inner});
    shape[axis] = element_count({shape[axis], repeats[axis]});
    x = reshape(x, shape);
  }
  return {x};
}

Values split(Call& c) {
  const std::int64_t axis = c.axis(0);
  const std::int64_t length = c[0].shape()[axis];
  const auto parts = static_cast<std::int64_t>(c.output_count());
  require(c.integer("num_outputs", parts) == parts, "'num_outputs' is not its number of outputs");
  const std::int64_t even = group_count(length, parts);
  Shape sizes(parts, even);
  sizes.back() = length - (even * (parts - 1));
  sizes = c.list_or_input("split", 1).value_or(sizes);
  Values results;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    results.push_back(sliced(c[0], axis, start, size));
    start += size;
  }
  require(start == length && std::ssize(sizes) == parts, "the parts {} do not suit an axis of {}",
          list_text(sizes), length);
  return results;
}

Values slice(Call& c) {
  Value x = c[0];
  const Shape starts = c.integers(1);
  const Shape ends = c.integers(2);
  const Shape axes =
      from_front(c.has(3) ? c.integers(3) : axis_range(0, std::ssize(starts)), x.rank());
  const Shape steps = c.has(4) ? c.integers(4) : Shape(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() &&
              steps.size() == starts.size() && !contains(steps, 0),
          "starts, ends, axes and steps must be of one length, and no step 0");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t length = x.shape()[axes[i]];
    if (length == 0) continue;
    const bool back = steps[i] < 0;
    const auto place = [&](std::int64_t given, std::int64_t least) {
      return std::clamp(given < 0 ? given + length : given, least, back ? length - 1 : length);
    };
    const std::int64_t start = place(starts[i], 0);
    const std::int64_t span = (place(ends[i], back ? -1 : 0) - start) * (back ? -1 : 1);
    x = sliced(x, axes[i], start, span > 0 ? ((span - 1) / std::abs(steps[i])) + 1 : 0, steps[i]);
  }
  return {x};
}

/// The place on an axis of this length that `place`, which may lie outside, takes its value from.
std::int64_t source_place(std::int64_t place, std::int64_t length, const std::string& mode) {
  if (mode == "edge" || length == 1) return std::clamp<std::int64_t>(place, 0, length - 1);
  const std::int64_t period = mode == "wrap" ? length : 2 * (length - 1);
  const std::int64_t phase = ((place % period) + period) % period;
  return phase < length ? phase : period - phase;
}

Values pad(Call& c) {
  Value x = c[0];
  const std::string mode = c.text("mode", "constant");
  const Shape pads = c.integers(1);
  const Shape axes = c.has(3) ? from_front(c.integers(3), x.rank()) : axis_range(0, x.rank());
  const double filler = c.has(2) ? c.number(2) : 0;
  require(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t axis = axes[i];
    const std::int64_t cut = std::max<std::int64_t>(-pads[i], 0);
    before[axis] = index_count(pads[i] + cut);
    after[axis] = index_count(std::max<std::int64_t>(pads[i + axes.size()], 0));
    const std::int64_t length = x.shape()[axis] - cut + pads[i + axes.size()] - after[axis];
    x = sliced(x, axis, cut, length);
    if (mode == "constant" || before[axis] + after[axis] == 0) continue;
    require(length > 0, "it has nothing to pad with");
    Shape places = axis_range(-before[axis], index_count(length + after[axis]));
    for (std::int64_t& place : places) place = source_place(place, length, mode);
    x = gather(x, indices({std::ssize(places)}, places), axis);
  }
  if (mode != "constant") return {x};
  return call_all("pad", {x}, {{"before", before}, {"after", after}, {"value", filler}});
}

std::int64_t block_of(Call& c) {
  const std::int64_t block = c.integer("blocksize");
  require(c[0].rank() == 4 && block > 0 && block <= max_elements,
          "it takes [N, C, H, W] and a block size above 0");
  return block;
}

Values depth_to_space(Call& c) {
  const std::int64_t b = block_of(c);
  const Shape& s = c[0].shape();
  const std::int64_t depth = s[1] / (b * b);
  const Value moved =
      c.text("mode", "DCR") == "DCR"
          ? transpose(reshape(c[0], {s[0], b, b, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(c[0], {s[0], depth, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return {reshape(moved, {s[0], depth, s[2] * b, s[3] * b})};
}

Values space_to_depth(Call& c) {
  const std::int64_t b = block_of(c);
  const Shape& s = c[0].shape();
  const Value blocks = reshape(c[0], {s[0], s[1], s[2] / b, b, s[3] / b, b});
  return {reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                  {s[0], element_count({s[1], b, b}), s[2] / b, s[3] / b})};
}

}  // namespace

Rules shape_rules() {
  return {
      {"Concat",
       {[](Call& c) { return call_all("concat", c.all(), {{"axis", c.axis()}}); }, "axis"}},
      {"Constant", {literal, "value value_int value_ints value_float value_floats"}},
      {"ConstantOfShape", {constant_of_shape, "value"}},
      {"DepthToSpace", {depth_to_space, "blocksize mode=DCR|CRD"}},
      {"Expand", {[](Call& c) {
         return Values{broadcast(c[0], broadcast_shapes(c[0].shape(), c.integers(1)))};
       }}},
      {"Flatten", {flatten, "axis"}},
      {"Pad", {pad, "mode=constant|edge|reflect|wrap"}},
      {"Range", {range, "stash_type=1"}},
      {"Reshape", {reshaped, "allowzero"}},
      {"Shape", {shape_of, "start end"}},
      {"Size",
       {[](Call& c) { return Values{reshape(vector_of({element_count(c.type(0).shape)}), {})}; }}},
      {"Slice", {slice}},
      {"SpaceToDepth", {space_to_depth, "blocksize"}},
      {"Split", {split, "axis num_outputs split"}},
      {"Squeeze", {squeeze, "axes"}},
      {"Tile", {tile}},
      {"Transpose", {transposed, "perm"}},
      {"Unsqueeze", {unsqueeze, "axes"}},
  };
}

}  // namespace opdiff::onnx_import
