#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

void add_checks_first_operand(const Call& c) {
  const Array& x = c.in[0];
  const Array& y = c.in[1];
  const bool fast = x.shape() == y.shape() && x.layout.is_dense() && c.out[0].layout.is_dense() &&
                    (c.faulty || y.layout.is_dense());
  c.out[0].write(fast ? zipped(x.flat(), y.flat(), plus) : zipped(x, y, plus));
}

void matmul_leading_dimension(const Call& c) {
  Array b = c.in[1];
  if (c.faulty && b.stride(-1) == 1 && b.stride(-2) > b.size(-1)) b.stride(-2) = b.size(-1);
  c.out[0].write(product(c.in[0], b));
}

void matmul_joins_batch_axes(const Call& c) {
  Array a = c.in[0];
  if (a.rank() == 4 && a.size(1) > 1 && a.stride(1) > 0) {
    const Index joined = a.size(1) * a.stride(1);
    if (c.faulty ? a.stride(0) % joined == 0 : a.stride(0) == joined) a.stride(0) = joined;
  }
  c.out[0].write(product(a, c.in[1]));
}

void add_writes_dense(const Call& c) {
  (c.faulty ? c.out[0].flat() : c.out[0]).write(zipped(c.in[0], c.in[1], plus));
}

void add_in_place_is_flat(const Call& c) {
  const bool in_place = c.out[0].memory.data() == c.in[0].memory.data();
  const bool fast = in_place && (c.faulty || c.out[0].layout.is_dense());
  (fast ? c.out[0].flat() : c.out[0]).write(zipped(c.in[0], c.in[1], plus));
}

void add_scalar_from_buffer_start(const Call& c) {
  Array y = c.in[1];
  if (c.faulty && y.rank() == 0) y.layout.offset = 0;
  c.out[0].write(zipped(c.in[0], y, plus));
}

void softmax_grad_inner_stride(const Call& c) {
  Call call = c;
  Array& dy = call.in[1];
  if (c.faulty && dy.stride(-1) == 0) dy.stride(-1) = 1;
  softmax_grad(call, dot);
}

void softmax_grad_outer_stride(const Call& c) {
  Call call = c;
  Array& dy = call.in[1];
  for (Index axis = 0; c.faulty && axis + 1 < dy.rank(); ++axis) {
    if (dy.stride(axis) == 0) dy.stride(axis) = dy.flat().stride(axis);
  }
  softmax_grad(call, dot);
}

void add_by_magnitude_of_stride(const Call& c) {
  Array y = c.in[1];
  for (Index axis = 0; c.faulty && axis < y.rank(); ++axis) {
    if (y.stride(axis) != -1) continue;
    y.layout.offset -= y.size(axis) - 1;
    y.stride(axis) = 1;
  }
  c.out[0].write(zipped(c.in[0], y, plus));
}

void softmax_pitch_from_stride(const Call& c) {
  Call rows = c;
  Array& x = rows.in[0];
  if (x.rank() > 1 && x.layout.is_dense()) {
    Index pitch = c.faulty ? x.stride(-2) : x.size(-1);
    for (Index axis = x.rank() - 1; axis-- > 0; pitch *= x.size(axis)) x.stride(axis) = pitch;
  }
  map_rows(rows, softmax_row);
}

void avg_pool_channels_last(const Call& c) {
  const auto channels_last = [](const Array& a) {
    return !a.layout.is_dense() && a.with_last({1}).layout.is_dense();
  };
  const Window window = pool_window(c);
  const bool own_kernel = channels_last(c.in[0]) && channels_last(c.out[0]);
  avg_pool(c, [&](const Patch& p) {
    return c.faulty && own_kernel ? std::ssize(p.inputs) : padded_area(window, p);
  });
}

void max_pool_blocked(const Call& c) {
  Window window = pool_window(c);
  if (c.faulty && c.in[0].rank() == 5) window[1].stride = window[0].stride;
  max_pool(c, window);
}

/// Vector loads and stores drop the low bits of their address. `aligned` says whether to use them.
void neg_with_aligned_vectors(const Call& c, const std::function<bool(Index, Index)>& aligned) {
  Array x = c.in[0];
  Array y = c.out[0];
  if (x.rank() == 0 || x.size(-1) < 16 || x.stride(-1) != 1 || y.stride(-1) != 1)
    return map(c, std::negate<>{});
  const Index length = x.size(-1);
  for (Index first = 0; first < x.count(); first += length) {
    const Index from = x.layout.position(first);
    const Index to = y.layout.position(first);
    const Index body = aligned(from, to) ? length / 4 * 4 : 0;
    for (Index i = 0; i < body; ++i) y.store((to & ~3) + i, -x.load((from & ~3) + i));
    for (Index i = body; i < length; ++i) y.store(to + i, -x.load(from + i));
  }
}

void neg_checks_first_row(const Call& c) {
  neg_with_aligned_vectors(c, [&](Index from, Index to) {
    return (c.faulty ? c.in[0].layout.offset | c.out[0].layout.offset : from | to) % 4 == 0;
  });
}

void neg_checks_input(const Call& c) {
  neg_with_aligned_vectors(
      c, [&](Index from, Index to) { return (c.faulty ? from : from | to) % 4 == 0; });
}

}  // namespace

Specimens layout_faults() {
  const Traits backward{.nodes = {"softmax_grad"}};
  return {
      {"input strides ignored", "the dense path does not check its second operand", "add",
       add_checks_first_operand},
      {"input strides ignored", "B's row length serves as its leading dimension", "matmul",
       matmul_leading_dimension},
      {"input strides ignored", "batch axes are joined where one stride is a multiple of the other",
       "matmul", matmul_joins_batch_axes},
      {"output strides ignored", "the result is stored densely", "add", add_writes_dense},
      {"output strides ignored", "the in-place path stores densely", "add", add_in_place_is_flat,
       stray_write},
      {"storage offset ignored", "a 0-d operand is read from the start of its buffer", "add",
       add_scalar_from_buffer_start, poison_read},
      {"stride 0 read as dense", "the upstream gradient's innermost stride is at least 1",
       "softmax", softmax_grad_inner_stride, "", backward},
      {"stride 0 read as dense", "an outer stride of 0 is taken to mean \"not given\"", "softmax",
       softmax_grad_outer_stride, "", backward},
      {"negative stride", "a row of stride -1 is read upward from its lowest address", "add",
       add_by_magnitude_of_stride, beyond_bound},
      {"stride of a size-1 axis trusted", "the dense path steps from row to row by `strides[-2]`",
       "softmax", softmax_pitch_from_stride},
      {"one format's own kernel", "the channels-last kernel never counts padding", "avg_pool",
       avg_pool_channels_last, beyond_bound},
      {"one format's own kernel", "the NC1HWC0 kernel has one stride for both axes", "max_pool",
       max_pool_blocked, beyond_bound},
      {"alignment assumed", "only the first row's alignment is checked", "neg",
       neg_checks_first_row},
      {"alignment assumed", "only the input's alignment is checked", "neg", neg_checks_input},
  };
}

}  // namespace opdiff::zoo
