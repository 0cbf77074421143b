#include "graph/idioms.hpp"

namespace opdiff {
namespace {

Values quantize(const Values& in, const Attributes& a) {
  const DType dtype = parse_dtype(a.text("dtype"));
  const Value& x = in[0];
  const Value quotient = x / per_group_of(x, in[1], a.integers("group"));
  const Value zero = per_group_of(x, cast(in[2], x.dtype()), a.integers("group"));
  return {saturate((is_float(dtype) ? quotient : call("round", {quotient})) + zero, dtype)};
}

Values dequantize(const Values& in, const Attributes& a) {
  const DType dtype = in[1].dtype();
  const auto for_each = [&](const Value& v) { return per_group_of(in[0], v, a.integers("group")); };
  return {(cast(in[0], dtype) - for_each(cast(in[2], dtype))) * for_each(in[1])};
}

/// The attribute "dtype", or else that of the first of `count` operands that is not just for
/// storage.
std::vector<DType> dequantised_dtype(const Types& in, const Attributes& a, std::size_t count) {
  if (!a.text("dtype").empty()) return dtype_attribute(in, a);
  for (const Type& type : std::span(in).first(count)) {
    if (is_arithmetic_float(type.dtype)) return {type.dtype};
  }
  return {DType::f32};
}

/// A scale for a whole tensor multiplies the result, as it does in kernels.
Values scaled_matmul(const Values& in, const Attributes& a) {
  const DType dtype = in[0].dtype() == DType::f64 ? DType::f64 : DType::f32;
  Value factor;
  const auto times = [&](const Value& scale) {
    factor = factor ? factor * cast(scale, dtype) : cast(scale, dtype);
  };
  const auto scaled = [&](const Value& q, const Value& scale, const Value& zero,
                          const char* group) {
    require(is_float(scale.dtype()), "scales must be floats");
    if (element_count(scale.shape()) == 1 && !zero) {
      times(reshape(scale, {}));
      return cast(q, dtype);
    }
    const Value x = call("dequantize", {q, cast(scale, dtype), zero ? zero : constant(0, dtype)},
                         {{"group", a.integers(group)}, {"dtype", std::string(to_string(dtype))}});
    require(x.shape() == q.shape(), "there are more scales than elements");
    return x;
  };
  const Value left = scaled(in[0], in[2], {}, "a_group");
  const Value right = scaled(in[1], in[3], in.size() > 5 ? in[5] : Value{}, "b_group");
  if (in.size() > 4) times(in[4]);
  if (!a.text("activations").empty()) {
    require(
        is_quantised_type(parse_dtype(a.text("activations"))) && a.integer("activation_group") >= 0,
        "'activations' is a dtype of at most 8 bits, and 'activation_group' is not negative");
  }
  const Value y = matmul(left, a.integer("transpose_b") != 0 ? swap_last(right) : right);
  return {factor ? y * broadcast(factor, factor.rank() == 0 ? Shape{} : y.shape()) : y};
}

Value round_half_up(const Value& x) { return call("floor", {x + 0.5}); }

/// Channels lie on the last axis. The range is nudged so that zero is one of its levels.
/// A range from 0 to 0 gives zeros, as in TensorFlow.
Values fake_quant_per_channel(const Values& in, const Attributes& a) {
  const std::int64_t bits = a.integer("bits");
  require(bits >= 2 && bits <= 16, "'bits' must lie between 2 and 16");
  require(in[0].rank() > 0, "x needs an axis of channels");
  require_shape(in[1], {in[0].shape().back()}, "min");
  require_shape(in[2], {in[0].shape().back()}, "max");
  const double lowest = a.integer("narrow_range") != 0 ? 1 : 0;
  const double highest = (1 << bits) - 1;
  const Value scale = (in[2] - in[1]) / (highest - lowest);
  const Value zero = round_half_up(minimum(maximum(lowest - (in[1] / scale), lowest), highest));
  const Value low = (lowest - zero) * scale;
  const Value clamped = minimum(maximum(in[0], low), (highest - zero) * scale);
  const Value unset = minimum(equal(in[1], 0), equal(in[2], 0));
  return {select(unset, 0, (round_half_up((clamped - low) / scale) * scale) + low)};
}

}  // namespace

std::vector<Op> quantisation_ops() {
  return {
      {.name = "quantize",
       .kind = Kind::elementwise,
       .operands = {"x", "scale", "zero_point"},
       .attributes = {{"dtype", "i8"}, {"group", Shape{}}},
       .define = quantize,
       .stored_as = dtype_attribute},
      {.name = "dequantize",
       .kind = Kind::elementwise,
       .operands = {"q", "scale", "zero_point"},
       .attributes = {{"dtype", ""}, {"group", Shape{}}},
       .define = dequantize,
       .stored_as = [](const Types& in,
                       const Attributes& a) { return dequantised_dtype(in, a, 2); }},
      {.name = "scaled_matmul",
       .operands = {"a", "b", "a_scale", "b_scale", "scale?", "b_zero_point?"},
       .attributes = {{"transpose_b", 0},
                      {"a_group", Shape{}},
                      {"b_group", Shape{}},
                      {"dtype", ""},
                      {"activations", ""},
                      {"activation_group", 0}},
       .define = scaled_matmul,
       .stored_as = [](const Types& in,
                       const Attributes& a) { return dequantised_dtype(in, a, 1); }},
      {.name = "fake_quant_per_channel",
       .operands = {"x", "min", "max"},
       .attributes = {{"bits", 8}, {"narrow_range", 0}},
       .define = fake_quant_per_channel,
       .in_place = {0}},
  };
}

}  // namespace opdiff
