#include "graph/idioms.hpp"

namespace opdiff {
namespace {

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
       .attributes = {{"dtype", "i8"}},
       .define =
           [](const Values& in, const Attributes& a) {
             const Value level = call("round", {in[0] / in[1]}) + cast(in[2], in[0].dtype());
             return Values{saturate(level, parse_dtype(a.text("dtype")))};
           }},
      {.name = "dequantize",
       .kind = Kind::elementwise,
       .operands = {"q", "scale", "zero_point"},
       .define =
           [](const Values& in, const Attributes&) {
             return Values{(cast(in[0], in[1].dtype()) - cast(in[2], in[1].dtype())) * in[1]};
           }},
      {.name = "fake_quant_per_channel",
       .operands = {"x", "min", "max"},
       .attributes = {{"bits", 8}, {"narrow_range", 0}},
       .define = fake_quant_per_channel,
       .in_place = {0}},
  };
}

}  // namespace opdiff
