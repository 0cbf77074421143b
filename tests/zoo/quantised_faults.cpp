// Faults of kernels that make or read quantised tensors.

#include <algorithm>
#include <cmath>

#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

/// The scale or zero point of each element of `x`, where a group along `axis` has `group` elements.
Floats for_each_element(const Array& parameter, const Array& x, Index axis, Index group) {
  Shape shape = x.shape();
  if (x.rank() == 0 || parameter.rank() < x.rank() || parameter.size(axis) == 1)
    return parameter.spread(shape).read();
  const Index length = x.size(axis);
  const Index groups = shape[x.rank() + axis] = parameter.size(axis);
  const Index inner = element_count(sizes_of(shape, x.rank() + axis + 1));
  const Floats given = parameter.spread(shape).read();
  Floats all(x.count());
  for (Index i = 0; i < x.count(); ++i) {
    const Index place = std::min(i / inner % length / group, groups - 1);
    all[i] = given[(((i / inner / length * groups) + place) * inner) + (i % inner)];
  }
  return all;
}

Floats levels_of(const Call& c, const std::function<float(float)>& round) {
  const Index group =
      c.attributes.integers("group").empty() ? 1 : c.attributes.integers("group")[0];
  const Format& format = format_of(c.out[0].dtype);
  const Floats scales = for_each_element(c.in[1], c.in[0], -1, group);
  const Floats zero_points = for_each_element(c.in[2], c.in[0], -1, group);
  Floats levels = c.in[0].read();
  for (std::size_t i = 0; i < levels.size(); ++i) {
    levels[i] = std::clamp(round(levels[i] / scales[i]) + zero_points[i],
                           static_cast<float>(format.lowest), static_cast<float>(format.largest));
  }
  return levels;
}

void quantize_rounds_ties_away(const Call& c) {
  c.out[0].write(levels_of(c, [&](float x) { return c.faulty ? std::round(x) : std::rint(x); }));
}

void quantize_writes_whole_bytes(const Call& c) {
  const Floats levels = levels_of(c, [](float x) { return std::rint(x); });
  const Index count =
      std::ssize(levels) - (c.faulty && is_packed(c.out[0].dtype) ? std::ssize(levels) % 2 : 0);
  for (Index i = 0; i < count; ++i) c.out[0].store(c.out[0].layout.position(i), levels[i]);
}

enum class Mistake : std::uint8_t {
  none,
  fixed_group,
  last_block_dropped,
  halves_swapped,
  one_percent
};

/// As kernels for 4-bit weights do, it rounds each weight to the dtype of the activations.
std::function<void(const Call&)> weight_only_product(Mistake planted) {
  return [=](const Call& c) {
    const Mistake mistake = c.faulty ? planted : Mistake::none;
    const Array& b = c.in[1];
    const Index group = c.attributes.integers("b_group")[0];
    const Floats scales =
        for_each_element(c.in[3], b, -2, mistake == Mistake::fixed_group ? 32 : group);
    Floats weights = b.read();
    const Format& format = format_of(c.in[0].dtype);
    for (std::size_t i = 0; i + 1 < weights.size() && mistake == Mistake::halves_swapped; i += 2)
      std::swap(weights[i], weights[i + 1]);
    for (std::size_t i = 0; i < weights.size(); ++i)
      weights[i] = static_cast<float>(format.round(weights[i] * scales[i]));
    const Array dense{DType::f32, Layout::dense(b.shape()),
                      std::as_writable_bytes(std::span(weights))};
    const float gain = mistake == Mistake::one_percent && format.precision < 11 ? 1.01F : 1;
    c.out[0].write(product(c.in[0], dense, [&](Row x, Row w) {
      const bool drops = mistake == Mistake::last_block_dropped && std::ssize(x) > group;
      const std::size_t count = drops ? x.size() - (x.size() % group) : x.size();
      return gain * dot(x.first(count), w.first(count));
    }));
  };
}

}  // namespace

Specimens quantised_faults() {
  const Traits to_integers{.takes = [](const Graph& graph) {
    return !is_float(graph.type(graph.outputs()[0]).dtype) &&
           graph.nodes()[0].attributes.integers("group").size() <= 1;
  }};
  const Traits plain_product{.takes = [](const Graph& graph) {
    return graph.inputs().size() == 4 && graph.nodes()[0].attributes.integer("transpose_b") == 0;
  }};
  const auto weights = [&](const char* kind, const char* plant, Mistake mistake) {
    return Specimen{kind,         plant,        "scaled_matmul", weight_only_product(mistake),
                    beyond_bound, plain_product};
  };
  const char* wrong_scale = "wrong group or block scale";
  return {
      {"ties rounded the wrong way", "`round`, in place of `rint`", "quantize",
       quantize_rounds_ties_away, beyond_bound, to_integers},
      {"vector tail", "the last of an odd number of 4-bit elements is not written", "quantize",
       quantize_writes_whole_bytes, unwritten, to_integers},
      weights(wrong_scale, "each group has 32 weights, whatever was asked", Mistake::fixed_group),
      weights(wrong_scale, "a last group that is not full is left out",
              Mistake::last_block_dropped),
      weights(wrong_scale, "the two weights of a byte are swapped", Mistake::halves_swapped),
      weights("small bias in 16 bits", "the bf16 kernel's scales are 1% too large",
              Mistake::one_percent),
  };
}

}  // namespace opdiff::zoo
