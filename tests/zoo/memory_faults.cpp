#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

Index whole_vectors(Index count) { return (count + lanes - 1) / lanes * lanes; }

bool all_dense(const Call& c) { return c.in[0].layout.is_dense() && c.out[0].layout.is_dense(); }

void matmul_scales_old_output(const Call& c) {
  const float beta = 0;
  Floats y = product(c.in[0], c.in[1]);
  if (c.faulty) {
    const Floats old = c.out[0].read();
    for (std::size_t i = 0; i < y.size(); ++i) y[i] += beta * old[i];
  }
  c.out[0].write(y);
}

/// Loads whole vectors, and multiplies the lanes past each row's end by zero.
void sum_masks_by_multiplying(const Call& c, bool spares_last_row) {
  const Array& x = c.in[0];
  if (!x.layout.is_dense() || c.attributes.integers("axes") != Shape{x.rank() - 1})
    return reduce(c, total);
  const Index length = x.size(-1);
  Floats sums(c.out[0].count());
  for (Index r = 0; r < std::ssize(sums); ++r) {
    const bool at_end = (r * length) + whole_vectors(length) > x.count();
    const bool exact = !c.faulty || (spares_last_row && at_end);
    for (Index i = 0; i < (exact ? length : whole_vectors(length)); ++i) {
      sums[r] += x.load(x.layout.offset + (r * length) + i) * (i < length ? 1.F : 0.F);
    }
  }
  c.out[0].write(sums);
}

void neg_stores_whole_vector(const Call& c) {
  if (!all_dense(c)) return map(c, std::negate<>{});
  const Array& x = c.in[0];
  Floats y = x.read();
  for (float& value : y) value = -value;
  if (c.faulty) y.resize(whole_vectors(x.count()));
  c.out[0].as({{std::ssize(y)}, {1}, c.out[0].layout.offset}).write(y);
}

void matmul_clears_whole_rows(const Call& c) {
  Array cleared = c.out[0];
  if (c.faulty && cleared.stride(-1) == 1 && cleared.size(-2) > 1 && cleared.stride(-2) > 0)
    cleared.layout.shape.back() = cleared.stride(-2);
  cleared.write(Floats(cleared.count()));
  c.out[0].write(product(c.in[0], c.in[1]));
}

void softmax_spills_into_input(const Call& c) {
  const Index axis = c.attributes.integer("axis");
  const Array x = c.in[0].with_last({axis});
  if (c.faulty && x.size(-1) > 1024) {
    map_rows({c.attributes, c.in, c.in}, [](Row row) {
      const float top = largest(row);
      for (float& value : row) value -= top;
    });
  }
  map_rows(c, softmax_row);
}

void add_copies_then_accumulates(const Call& c) {
  const Array& out = c.out[0];
  if (!c.faulty && out.memory.data() == c.in[1].memory.data())
    return out.write(zipped(c.in[0], c.in[1], plus));
  out.write(c.in[0].spread(out.shape()).read());
  out.write(zipped(out, c.in[1], plus));
}

/// The last vector ends at the last element, and so does some elements again.
void neg_overlaps_last_vector(const Call& c) {
  const Array& x = c.in[0];
  const Array& y = c.out[0];
  const Index count = x.count();
  const bool in_place = x.memory.data() == y.memory.data();
  if (!all_dense(c) || count < lanes || (in_place && !c.faulty)) return map(c, std::negate<>{});
  for (Index next = 0; next < count; next += lanes) {
    const Index first = std::min(next, count - lanes);
    for (Index i = first; i < first + lanes; ++i) {
      y.store(y.layout.offset + i, -x.load(x.layout.offset + i));
    }
  }
}

void matmul_takes_square_for_gram(const Call& c) {
  const Array& a = c.in[0];
  const Array transposed = a.with_last({a.rank() - 2});
  const bool is_gram =
      a.memory.data() == c.in[1].memory.data() && (c.faulty || c.in[1].layout == transposed.layout);
  c.out[0].write(product(a, is_gram ? transposed : c.in[1]));
}

}  // namespace

Specimens memory_faults() {
  return {
      {"output read (`0 * old`)", "`beta * C` is added even where beta is 0", "matmul",
       matmul_scales_old_output, unwritten},
      {"over-read", "the lanes past a row's end are loaded and multiplied by 0", "sum",
       [](const Call& c) { sum_masks_by_multiplying(c, false); }, poison_read},
      {"over-read", "the same, but only into the next row and never past the tensor", "sum",
       [](const Call& c) { sum_masks_by_multiplying(c, true); }, wrong_special},
      {"out-of-bounds write", "the tail is loaded under a mask and stored whole", "neg",
       neg_stores_whole_vector, stray_write},
      {"out-of-bounds write", "C is cleared up to its leading dimension", "matmul",
       matmul_clears_whole_rows, stray_write},
      {"input overwritten", "rows too long for scratch memory are shifted where they lie",
       "softmax", softmax_spills_into_input, "input changed"},
      {"aliasing", "`out = x; out += y`, though `out` may be `y`", "add",
       add_copies_then_accumulates, beyond_bound},
      {"aliasing", "the last vector overlaps the one before it, in place too", "neg",
       neg_overlaps_last_vector, beyond_bound},
      {"aliasing", "one pointer for both operands is taken to mean A times its transpose", "matmul",
       matmul_takes_square_for_gram, beyond_bound},
  };
}

}  // namespace opdiff::zoo
