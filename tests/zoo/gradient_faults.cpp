#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

/// Which of the elements that tie get the whole gradient.
enum class Ties : std::uint8_t { first, last, each };

/// The members of `places` that take the gradient of the maximum of `x` over them.
Shape winners(const Floats& x, Shape places, Ties ties) {
  if (places.empty()) return places;
  const float top = x[std::ranges::max(places, {}, [&](Index i) { return x[i]; })];
  std::erase_if(places, [&](Index i) { return x[i] != top; });
  if (ties == Ties::each || places.empty()) return places;
  return {ties == Ties::first ? places.front() : places.back()};
}

void max_grad(const Call& c, Ties ties) {
  const Shape& axes = c.attributes.integers("axes");
  const Floats x = c.in[0].with_last(axes).read();
  const Floats dy = c.in[1].read();
  Floats dx(x.size());
  for (Index r = 0; r < std::ssize(dy); ++r) {
    const Index length = std::ssize(x) / std::ssize(dy);
    for (const Index i : winners(x, axis_range(r * length, (r + 1) * length), ties)) dx[i] = dy[r];
  }
  c.out[0].with_last(axes).write(dx);
}

void max_pool_grad(const Call& c, Ties ties) {
  const Floats x = c.in[0].read();
  const Floats dy = c.in[1].read();
  Floats dx(x.size());
  for_each_patch(c.in[0].shape(), pool_window(c), [&](const Patch& p) {
    for (const Index i : winners(x, p.inputs, ties)) dx[i] += dy[p.output];
  });
  c.out[0].write(dx);
}

void max_pool_both_ways(const Call& c, Ties ties) {
  max_pool(c, pool_window(c));
  max_pool_grad({c.attributes, c.in, {c.out[1]}}, ties);
}

void maximum_grad(const Call& c, Ties ties) {
  const Shape& shape = c.in[2].shape();
  const std::array operands{c.in[0].spread(shape).read(), c.in[1].spread(shape).read()};
  const Floats dz = c.in[2].read();
  const std::array takes_ties{ties != Ties::last, ties != Ties::first};
  for (std::size_t own = 0; own < 2; ++own) {
    Floats gradient(c.in[own].count());
    Index i = 0;
    for_each_position(Layout::dense(c.in[own].shape()).broadcast_to(shape), [&](Index position) {
      const float mine = operands[own][i];
      const float other = operands[1 - own][i];
      if (mine > other || (mine == other && takes_ties[own])) gradient[position] += dz[i];
      ++i;
    });
    c.out[own].write(gradient);
  }
}

/// `kernel` gives ties to the first, or with the switch on, as `other` says.
std::function<void(const Call&)> first_or(Ties other, void (*kernel)(const Call&, Ties)) {
  return [=](const Call& c) { kernel(c, c.faulty ? other : Ties::first); };
}

void relu_grad_at_kink(const Call& c) {
  c.out[0].write(zipped(c.in[0], c.in[1],
                        [&](float x, float dy) { return x > 0 || (x == 0 && c.faulty) ? dy : 0; }));
}

void abs_grad_by_division(const Call& c) {
  c.out[0].write(zipped(c.in[0], c.in[1], [&](float x, float dy) {
    return x == 0 && !c.faulty ? 0 : dy * (x / std::abs(x));
  }));
}

/// It is right for an upstream gradient that is the same along each row.
void softmax_grad_unweighted(const Call& c) {
  const auto plain_mean = [](Row, Row dy) { return total(dy) / static_cast<float>(dy.size()); };
  softmax_grad(c, c.faulty ? +plain_mean : dot);
}

void fused(const Call& c, const Array& z) {
  const Shape& shape = c.out[0].shape();
  Floats values = zipped(c.in[0].spread(shape), c.in[1], plus);
  std::ranges::transform(values, z.spread(shape).read(), values.begin(),
                         [](float sum, float factor) { return larger(sum, 0) * factor; });
  c.out[0].write(values);
}

void fused_shares_an_index(const Call& c) {
  Array z = c.in[2];
  const Layout& x = c.in[0].layout;
  if (z.shape() == x.shape && (c.faulty || z.layout.strides == x.strides))
    z.layout.strides = x.strides;
  fused(c, z);
}

/// The fused operand is a scalar, one value a channel, or else whole.
void fused_knows_three_masks(const Call& c) {
  Array z = c.in[2];
  const bool per_channel = z.rank() == 4 && z.size(1) > 1 && z.size(2) == 1 && z.size(3) == 1;
  if (per_channel && (c.faulty || z.size(0) == 1)) z.layout.shape[0] = 1;
  fused(c, z);
}

Traits kernel_of(const char* op) { return {.nodes = {op}}; }

}  // namespace

Specimens gradient_faults() {
  const char* imbalance = "gradient does not add up";
  const Traits chain{.nodes = {"add", "relu", "mul"}};
  return {
      {"ties and singularities", "each tied element gets the whole gradient", "max",
       first_or(Ties::each, max_grad), imbalance, kernel_of("max_grad")},
      {"ties and singularities", "equal operands both get the whole gradient", "maximum",
       first_or(Ties::each, maximum_grad), imbalance, kernel_of("maximum_grad")},
      {"ties and singularities", "each tie in a window gets the whole gradient", "max_pool",
       first_or(Ties::each, max_pool_grad), imbalance, kernel_of("max_pool_grad")},
      {"ties and singularities",
       "the same, but only in the kernel that fuses both directions",
       "max_pool",
       first_or(Ties::each, max_pool_both_ways),
       imbalance,
       {.nodes = {"max_pool", "max_pool_grad"}}},
      {"ties and singularities", "the slope is `x / abs(x)`", "abs", abs_grad_by_division,
       wrong_special, kernel_of("abs_grad")},
      {"wrong gradient formula", "the mean of `dy` is not weighted by `y`", "softmax",
       softmax_grad_unweighted, beyond_bound, kernel_of("softmax_grad")},
      {"bad fusion or miscompile", "operands of one shape share one index", "add_relu_mul",
       fused_shares_an_index, "", chain},
      {"bad fusion or miscompile", "a fused operand of shape NxCx1x1 is taken as per channel",
       "add_relu_mul", fused_knows_three_masks, "", chain},
  };
}

Specimens valid_subgradients() {
  const char* ties = "the first tie takes all, or the last";
  return {
      {"ties", ties, "max", first_or(Ties::last, max_grad), "", kernel_of("max_grad")},
      {"ties", ties, "maximum", first_or(Ties::last, maximum_grad), "", kernel_of("maximum_grad")},
      {"ties", ties, "max_pool", first_or(Ties::last, max_pool_grad), "",
       kernel_of("max_pool_grad")},
      {"ties",
       ties,
       "max_pool",
       first_or(Ties::last, max_pool_both_ways),
       "",
       {.nodes = {"max_pool", "max_pool_grad"}}},
      {"kink", "the slope at 0 is 0, or 1", "relu", relu_grad_at_kink, "", kernel_of("relu_grad")},
  };
}

}  // namespace opdiff::zoo
