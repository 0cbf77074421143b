// Casts, and the ops on quantised tensors.

#include "io/onnx/call.hpp"
#include "io/onnx/integers.hpp"

namespace opdiff::onnx_import {
namespace {

Value to_tiny_float(const Value& given, DType dtype, bool saturate) {
  const Value x = is_float(given.dtype()) ? wide(given) : cast(given, DType::f64);
  const Format& format = format_of(dtype);
  const Value inside = minimum(maximum(x, format.lowest), format.largest);
  if (!format.has_nan) return cast(x, dtype);
  if (saturate || format.has_infinity) return cast(saturate ? inside : x, dtype);
  // e4m3 has no infinity, and ONNX gives NaN for what would round past its largest number.
  const double edge = format.largest + (format.ulp(format.largest) / 2);
  return cast(select(abs(x) > edge, not_a_number, inside), dtype);
}

Value to_power_of_two(const Value& given, const std::string& rounding, bool saturate) {
  const Format& format = format_of(DType::e8m0);
  const Value whole = cast(given, DType::f64);
  const Value x = saturate ? minimum(maximum(whole, format.lowest), format.largest) : whole;
  const Value nearest = cast(cast(x, DType::e8m0), DType::f64);
  if (rounding == "nearest") return cast(x, DType::e8m0);
  return cast(rounding == "up" ? select(nearest < x, nearest * 2, nearest)
                               : select(nearest > x, nearest / 2, nearest),
              DType::e8m0);
}

Values converted(Call& c, DType dtype) {
  const bool saturate = c.flag("saturate", true);
  const std::string rounding = c.text("round_mode", "up");
  const Value& x = c[0];
  if (dtype == x.dtype()) return {x};
  if (dtype == DType::e8m0) return {to_power_of_two(x, rounding, saturate)};
  if (is_tiny_float(dtype)) return {to_tiny_float(x, dtype, saturate)};
  if (!is_packed(dtype) || !is_float(x.dtype())) return {wrapping_cast(x, dtype)};
  // ONNX's text rounds a float on its way to 4 bits, and its reference truncates it.
  const auto wrapped = [&](const Value& y) { return wrapping_cast(cast(y, DType::i32), dtype); };
  return {either(wrapped(call("round", {wide(x)})), {wrapped(x)})};
}

/// A scale or a zero point: one for all of `x`, for each place on an axis, or for each block of it.
Value aligned(Call& c, const Value& parameter) {
  const Value& x = c[0];
  const std::int64_t axis = c.integer("axis", 1);
  const std::int64_t block = c.integer("block_size", 0);
  if (block == 0 && element_count(parameter.shape()) == 1) return reshape(parameter, {});
  if (block == 0) {
    require_shape(parameter, {x.shape()[c.axis(1)]}, "a scale or a zero point for an axis");
    return along(parameter, axis, x.rank());
  }
  require(block > 0, "the block size is negative");
  Shape blocks = x.shape();
  blocks[c.axis(1)] = group_count(blocks[c.axis(1)], block);
  require(parameter.shape() == blocks, "the blocks do not suit the input");
  return parameter;
}

Attributes blocks_of(Call& c, DType dtype) {
  Shape group;
  if (c.integer("block_size", 0) > 0) {
    group.resize(c[0].rank() - c.axis(1));
    group[0] = c.integer("block_size");
  }
  return {{"group", group}, {"dtype", std::string(to_string(dtype))}};
}

Values quantize(Call& c) {
  const DType dtype = c.dtype("output_dtype", c.has(2) ? c[2].dtype() : DType::u8);
  const bool saturate = c.flag("saturate", true);
  const Value zero = c.has(2) ? aligned(c, c[2]) : constant(0, dtype);
  const Value scale = aligned(c, c[1]);
  const Value x = cast(c[0], is_tiny(scale.dtype()) ? DType::f32 : scale.dtype());
  if (!is_half(x.dtype()) && (saturate || !is_float(dtype)))
    return call_all("quantize", {x, scale, zero}, blocks_of(c, dtype));
  // The division is in the scale's dtype, so in f16 the quotient is rounded before it is made
  // whole.
  const Shape group = blocks_of(c, dtype).integers("group");
  const Value quotient = x / per_group_of(x, cast(scale, x.dtype()), group);
  if (is_float(dtype))
    return {
        to_tiny_float(quotient + per_group_of(x, cast(zero, x.dtype()), group), dtype, saturate)};
  return call_all("quantize", {quotient, number(1, x), zero}, blocks_of(c, dtype));
}

Values dequantize(Call& c) {
  const DType dtype = c.dtype("output_dtype", is_tiny(c[1].dtype()) ? DType::f32 : c[1].dtype());
  const Value zero = c.has(2) ? aligned(c, c[2]) : number(0, c[0]);
  return call_all("dequantize", {c[0], aligned(c, c[1]), zero}, blocks_of(c, dtype));
}

/// A parameter for all of an operand, or for each place on one of its axes.
Value per_line(const Value& parameter, std::int64_t axis, std::int64_t rank) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 && rank > 1 ? along(parameter, axis, rank) : parameter;
}

/// Input `operand` in i32, less the zero point that is input `zero`, if there is one.
Value centred(Call& c, std::size_t operand, std::size_t zero, std::int64_t axis) {
  Value x = cast(c[operand], DType::i32);
  if (!c.has(zero)) return x;
  return x - broadcast(per_line(cast(c[zero], DType::i32), axis, x.rank()), x.shape());
}

/// An exact sum, times the scales that are inputs 1 and 4, to the scale and zero point at 6 and 7.
Values requantised(Call& c, const Value& sums, std::int64_t first_axis, std::int64_t second_axis) {
  const auto scale = [&](std::size_t input, std::int64_t axis) {
    return per_line(wide(c[input]), axis, sums.rank());
  };
  const Value y = cast(sums, DType::f32) * (scale(1, first_axis) * scale(4, second_axis));
  return call_all("quantize", {y, scale(6, first_axis), per_line(c[7], first_axis, sums.rank())},
                  {{"dtype", std::string(to_string(c[7].dtype()))}});
}

Values quantised_convolution(Call& c) {
  const Value sums = convolved(c, centred(c, 0, 2, 1), centred(c, 3, 5, 0));
  return requantised(c, c.has(8) ? sums + along(c[8], 1, sums.rank()) : sums, 1, 1);
}

Rule quantised_binary(const char* op) {
  return {[op](Call& c) {
    const auto real = [&](std::size_t i) {
      return call("dequantize", {c[i], c[i + 1], c.has(i + 2) ? c[i + 2] : number(0, c[i])});
    };
    return call_all("quantize",
                    {call(op, {real(0), real(3)}), c[6], c.has(7) ? c[7] : number(0, c[0])},
                    {{"dtype", std::string(to_string(c[0].dtype()))}});
  }};
}

Value scaled_sums(const Value& sums, const Value& scale, const Value& bias) {
  const Value y = cast(sums, DType::f32) * wide(scale);
  return cast(bias ? y + wide(bias) : y, scale.dtype());
}

Values integers_to_float(Call& c) {
  const Value sums = product(centred(c, 0, 4, -2), centred(c, 1, 5, -1));
  return {scaled_sums(sums, per_line(c[2], -2, sums.rank()) * c[3], c.optional(6))};
}

/// The activations are quantised as DynamicQuantizeLinear does it.
Values dynamic_product(Call& c) {
  const Value& x = c[0];
  const Value least = minimum(min(x, axis_range(0, x.rank())), 0);
  const Value range = maximum(max(x, axis_range(0, x.rank())), 0) - least;
  const Value scale = select(equal(range, 0), 1, range / 255);
  const Value zero = saturate(-least / scale, DType::u8);
  const Value codes = call("quantize", {x, scale, zero}, {{"dtype", "u8"}});
  const Value sums =
      product(cast(codes, DType::i32) - cast(zero, DType::i32), centred(c, 1, 3, -1));
  return {scaled_sums(sums, scale * c[2], c.optional(4))};
}

/// The first `count` codes of each row of an input of bytes. The first of a byte has its low bits.
Value codes_in(Call& c, std::size_t input, Shape rows, std::int64_t count, std::int64_t bits) {
  require(c.type(input).dtype == DType::u8, "input {} must be u8", input);
  const std::int64_t in_a_byte = 8 / bits;
  rows.push_back(element_count(c.type(input).shape) /
                 std::max<std::int64_t>(element_count(rows), 1));
  Value codes = reshape(c[input], rows);
  const Shape apart = concatenated(rows, {1});
  rows.back() *= in_a_byte;
  if (bits == 4 && c.stored(input)) {
    codes = constant(from_buffer(DType::u4, rows, to_buffer(*c.stored(input))));
  } else if (bits < 8) {
    const Value shifts = cast(iota(in_a_byte) * static_cast<double>(bits), DType::u8);
    const Value moved = call("shift_right", {reshape(codes, apart), shifts});
    codes = reshape(call("bitwise_and", {moved, number((1 << bits) - 1, moved)}), rows);
  }
  return sliced(codes, codes.rank() - 1, 0, count);
}

/// With `accuracy_level` 4, the model lets the runtime quantise the activations to i8.
Values product_of_bits(Call& c) {
  const std::int64_t k = c.integer("K");
  const std::int64_t n = c.integer("N");
  const std::int64_t bits = c.integer("bits", 4);
  const std::int64_t block = c.integer("block_size");
  require(std::min({k, n, block}) > 0 && std::max({k, n, block}) <= max_elements,
          "K, N or the block size is out of range");
  const Shape groups{n, group_count(k, block)};
  const Value zero = !c.has(3)                ? constant(1 << (bits - 1), DType::u8)
                     : is_float(c[3].dtype()) ? reshape(c[3], groups)
                                              : codes_in(c, 3, {n}, groups[1], bits);
  const Value one = constant(1, DType::f32);
  const Value x = c[0].rank() == 1 ? reshape(c[0], {1, k}) : c[0];
  const Value y = call("scaled_matmul",
                       {x, codes_in(c, 1, {n}, k, bits), one, reshape(c[2], groups), one, zero},
                       {{"transpose_b", 1},
                        {"b_group", Shape{1, block}},
                        {"dtype", c.has(5) ? "f32" : ""},
                        {"activations", c.integer("accuracy_level", 0) == 4 ? "i8" : ""},
                        {"activation_group", block}});
  const Shape shape = concatenated(sizes_of(c[0].shape(), 0, c[0].rank() - 1), {n});
  return {reshape(c.has(5) ? cast(y + wide(c[5]), x.dtype()) : y, shape)};
}

/// The rows are picked first, so that a whole table of embeddings is never dequantised.
Values gather_blocks(Call& c) {
  const std::int64_t last = c[0].rank() - 1;
  require(last > 0 && c.integer("gather_axis", 0) == 0 &&
              from_front(c.integer("quantize_axis", 1), last + 1) == last,
          "only a gather along the first axis, of blocks along the last, is supported");
  const std::int64_t bits = c.integer("bits", 4);
  const bool is_bytes = c[0].dtype() == DType::u8;
  const Shape rows = sizes_of(c[0].shape(), 0, last);
  const Value codes = is_bytes ? codes_in(c, 0, rows, c[0].shape()[last] * 8 / bits, bits) : c[0];
  const auto picked = [&](const Value& x) { return gather(x, c[1], 0); };
  const Value zero =
      !c.has(3) ? constant(is_bytes ? 1 << (bits - 1) : 0, DType::i32)
                : picked(is_bytes ? codes_in(c, 3, rows, c[2].shape().back(), bits) : c[3]);
  return call_all("dequantize", {picked(codes), picked(c[2]), zero},
                  {{"group", Shape{c.integer("block_size", 128)}}});
}

}  // namespace

Rules quantisation_rules() {
  const std::string casting = "saturate round_mode=up|down|nearest";
  const Rule quantising{quantize, "axis block_size output_dtype saturate"};
  const Rule dequantising{dequantize, "axis block_size output_dtype"};
  return {
      {"Cast", {[](Call& c) { return converted(c, c.dtype("to")); }, "to " + casting}},
      {"CastLike", {[](Call& c) { return converted(c, c.type(1).dtype); }, casting}},
      {"ConvInteger",
       {[](Call& c) { return Values{convolved(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0))}; },
        convolution_attributes}},
      {"DequantizeLinear", dequantising},
      {"MatMulInteger",
       {[](Call& c) { return Values{product(centred(c, 0, 2, -2), centred(c, 1, 3, -1))}; }}},
      {"QLinearConv", {quantised_convolution, convolution_attributes}},
      {"QLinearMatMul", {[](Call& c) {
         return requantised(c, product(centred(c, 0, 2, -2), centred(c, 3, 5, -1)), -2, -1);
       }}},
      {"QuantizeLinear", quantising},
      {"com.microsoft.DequantizeLinear", dequantising},
      {"com.microsoft.DynamicQuantizeMatMul", {dynamic_product}},
      {"com.microsoft.GatherBlockQuantized",
       {gather_blocks, "bits=4|8 block_size gather_axis quantize_axis"}},
      {"com.microsoft.MatMulIntegerToFloat", {integers_to_float}},
      {"com.microsoft.MatMulNBits", {product_of_bits, "K N accuracy_level bits=2|4|8 block_size"}},
      {"com.microsoft.QLinearAdd", quantised_binary("add")},
      {"com.microsoft.QLinearMul", quantised_binary("mul")},
      {"com.microsoft.QuantizeLinear", quantising},
  };
}

}  // namespace opdiff::onnx_import
