#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

constexpr Index grid_limit = 65535;

void neg_unrolled(const Call& c) {
  Floats x = c.in[0].read();
  const Index count = std::ssize(x);
  const Index unrolled = count / (4 * lanes) * (4 * lanes);
  const Index vectors = count / lanes * lanes;
  const auto run = [&](Index first, Index last) {
    for_each_position(c.out[0].layout, first, last - first,
                      [&](Index position) { c.out[0].store(position, -x[first++]); });
  };
  run(0, unrolled);
  run(unrolled, c.faulty ? std::min(vectors, unrolled + (2 * lanes)) : vectors);
  run(vectors, count);
}

void relu_scalar_tail(const Call& c) {
  Floats x = c.in[0].read();
  const Index body = std::ssize(x) / lanes * lanes;
  for (Index i = 0; i < std::ssize(x); ++i) {
    x[i] = c.faulty && i >= body ? std::fmax(x[i], 0.F) : larger(x[i], 0);
  }
  c.out[0].write(x);
}

void matmul_packed_when_large(const Call& c) {
  const std::size_t panel = 256;
  if (c.out[0].size(-2) < 64 || c.out[0].size(-1) < 64)
    return c.out[0].write(product(c.in[0], c.in[1]));
  c.out[0].write(product(c.in[0], c.in[1], [&](Row a, Row b) {
    float sum = 0;
    for (std::size_t first = 0; first < a.size(); first += panel) {
      const std::size_t depth = std::min(panel, a.size() - first);
      if (c.faulty && depth < 4) break;
      sum += dot(a.subspan(first, depth), b.subspan(first, depth));
    }
    return sum;
  }));
}

void add_with_six_axes(const Call& c) {
  Array y = c.in[1].spread(c.out[0].shape());
  const bool broadcasts = c.in[0].shape() != c.in[1].shape();
  for (Index axis = 0; c.faulty && broadcasts && axis < y.rank() - 6; ++axis) y.stride(axis) = 0;
  c.out[0].write(zipped(c.in[0], y, plus));
}

void add_knows_a_bias_by_its_size(const Call& c) {
  const Array& x = c.in[0];
  const Array& y = c.in[1];
  const bool is_bias = x.rank() > 0 && y.rank() > 0 && x.shape() == c.out[0].shape() &&
                       y.layout.is_dense() && y.count() == x.size(-1) &&
                       (c.faulty || y.size(-1) == x.size(-1));
  c.out[0].write(zipped(x, is_bias ? y.as({{y.count()}, {1}, y.layout.offset}) : y, plus));
}

void sum_as_outer_middle_inner(const Call& c) {
  Shape axes = c.attributes.integers("axes");
  if (c.faulty && !axes.empty()) axes = axis_range(axes[0], axes[0] + std::ssize(axes));
  reduce({c.attributes.with("axes", axes), c.in, c.out}, total);
}

void gather_wraps_by_first_axis(const Call& c) {
  const Index axis = c.attributes.integer("axis");
  const Array& x = c.in[0];
  const Floats indices = c.in[1].read();
  const Index inner = element_count(sizes_of(x.shape(), axis + 1));
  Floats y(c.out[0].count());
  for (Index i = 0; i < std::ssize(y); ++i) {
    auto place = static_cast<Index>(indices[i / inner % std::ssize(indices)]);
    if (place < 0) place += x.size(c.faulty ? 0 : axis);
    const Index line = (i / inner / std::ssize(indices) * x.size(axis)) + place;
    y[i] = x.load(x.layout.position((line * inner) + (i % inner)));
  }
  c.out[0].write(y);
}

void relu_with_int_offsets(const Call& c) {
  const Array& x = c.in[0];
  const Array& y = c.out[0];
  if (!x.layout.is_dense() || !y.layout.is_dense())
    return map(c, [](float value) { return larger(value, 0); });
  const Index size = size_of(x.dtype);
  for (Index i = 0, count = x.count(); i < count; ++i) {
    const Index bytes = c.faulty ? static_cast<std::int32_t>(i * size) : i * size;
    const Index at = bytes >> std::countr_zero(static_cast<unsigned>(size));
    y.store(y.layout.offset + at, larger(x.load(x.layout.offset + at), 0));
  }
}

/// One block for each index of the first axis. Blocks past the limit never start.
void on_clamped_grid(const Call& c, const std::function<void(const Call&)>& kernel) {
  Call part = c;
  for (Array* array : {&part.in[0], &part.out[0]}) {
    if (c.faulty) array->layout.shape[0] = std::min(array->size(0), grid_limit);
  }
  kernel(part);
}

void sum_returns_if_empty(const Call& c) {
  if ((c.faulty ? c.in[0] : c.out[0]).count() > 0) reduce(c, total);
}

void matmul_returns_if_empty(const Call& c) {
  if (c.out[0].count() == 0 || (c.faulty && c.in[0].size(-1) == 0)) return;
  c.out[0].write(product(c.in[0], c.in[1]));
}

void max_pool_pads_evenly(const Call& c) {
  Window window = pool_window(c);
  for (Slide& s : window) s.before = c.faulty ? (s.before + s.after) / 2 : s.before;
  max_pool(c, window);
}

void avg_pool_counts_overhang(const Call& c) {
  const Window window = pool_window(c);
  avg_pool(c, [&](const Patch& p) {
    return c.faulty ? window[0].kernel * window[1].kernel : padded_area(window, p);
  });
}

void layer_norm_default_epsilon(const Call& c) {
  layer_norm(c, c.faulty ? 1e-5F : static_cast<float>(c.attributes.real("epsilon")),
             two_pass_variance);
}

}  // namespace

Specimens shape_faults() {
  return {
      {"vector tail", "after the unrolled loop, the third whole vector is skipped", "neg",
       neg_unrolled, unwritten},
      {"vector tail", "the scalar tail uses `fmax`, which drops a NaN", "relu", relu_scalar_tail,
       wrong_special},
      {"one dispatch path", "the path for large matrices drops a last panel shallower than 4",
       "matmul", matmul_packed_when_large, beyond_bound},
      {"broadcast indexing", "the index calculator has room for six axes", "add", add_with_six_axes,
       beyond_bound},
      {"broadcast indexing", "an operand with as many elements as a row is taken for a row", "add",
       add_knows_a_bias_by_its_size, beyond_bound},
      {"axis or index misread", "the reduced axes are taken to be neighbours", "sum",
       sum_as_outer_middle_inner, beyond_bound},
      {"axis or index misread", "a negative index wraps by the size of axis 0", "gather",
       gather_wraps_by_first_axis},
      {"32-bit index overflow",
       "the byte offset is an `int`",
       "relu",
       relu_with_int_offsets,
       unwritten,
       {.huge = true}},
      {"grid limit", "one block a row, on a grid cut to 65,535", "softmax",
       [](const Call& c) { on_clamped_grid(c, [](const Call& p) { map_rows(p, softmax_row); }); },
       unwritten},
      {"grid limit", "one block an image, on a grid cut to 65,535", "max_pool",
       [](const Call& c) {
         on_clamped_grid(c, [](const Call& p) { max_pool(p, pool_window(p)); });
       },
       unwritten},
      {"empty tensor", "it returns at once if the input is empty", "sum", sum_returns_if_empty,
       unwritten},
      {"empty tensor", "it returns at once if k is 0", "matmul", matmul_returns_if_empty,
       unwritten},
      {"attribute edge", "the padding is split evenly between the sides", "max_pool",
       max_pool_pads_evenly},
      {"attribute edge", "where padding counts, so does the overhang of ceil mode", "avg_pool",
       avg_pool_counts_overhang, beyond_bound},
      {"attribute edge", "`epsilon` is not passed on, so the library's default holds", "layer_norm",
       layer_norm_default_epsilon, beyond_bound},
  };
}

}  // namespace opdiff::zoo
