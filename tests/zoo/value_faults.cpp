#include <numbers>
#include <numeric>

#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

float rounded_to(DType dtype, float x) { return static_cast<float>(format_of(dtype).round(x)); }

/// A kernel that is `right`, or with the fault `wrong`, of each element.
std::function<void(const Call&)> either_of(float (*right)(float), float (*wrong)(float)) {
  return [=](const Call& c) { map(c, c.faulty ? wrong : right); };
}

void sum_columns_in_output(const Call& c) {
  const bool by_columns = !contains(c.attributes.integers("axes"), c.in[0].rank() - 1);
  if (!c.faulty || !by_columns) return reduce(c, total);
  reduce(c, [&](Row row) {
    return std::accumulate(row.begin(), row.end(), 0.F,
                           [&](float sum, float x) { return rounded_to(c.out[0].dtype, sum + x); });
  });
}

void matmul_split_k(const Call& c) {
  const DType workspace = c.faulty ? c.out[0].dtype : DType::f32;
  c.out[0].write(product(c.in[0], c.in[1], [&](Row a, Row b) {
    float sum = 0;
    for (std::size_t first = 0; first < a.size(); first += 256) {
      const std::size_t depth = std::min<std::size_t>(256, a.size() - first);
      sum = rounded_to(workspace, sum + dot(a.subspan(first, depth), b.subspan(first, depth)));
    }
    return sum;
  }));
}

void layer_norm_in_one_pass(const Call& c) {
  const auto one_pass = [](Row row, float mean) {
    return larger((dot(row, row) / static_cast<float>(row.size())) - (mean * mean), 0);
  };
  layer_norm(c, static_cast<float>(c.attributes.real("epsilon")),
             c.faulty ? +one_pass : two_pass_variance);
}

void softmax_unshifted(const Call& c) {
  if (!c.faulty) return map_rows(c, softmax_row);
  map_rows(c, [](Row row) {
    for (float& x : row) x = std::exp(x);
    const float sum = total(row);
    for (float& x : row) x /= sum;
  });
}

void softmax_online(const Call& c) {
  map_rows(c, [&](Row row) {
    float top = -inf;
    float sum = 0;
    for (std::size_t first = 0; first < row.size(); first += 64) {
      const Row block = row.subspan(first, std::min<std::size_t>(64, row.size() - first));
      const float next = larger(top, largest(block));
      if (!c.faulty && next == -inf) continue;
      sum *= std::exp(top - next);
      top = next;
      for (const float x : block) sum += std::exp(x - top);
    }
    for (float& x : row) x = std::exp(x - top) / sum;
  });
}

void maximum_by_comparison(const Call& c) {
  const auto compared = [](float a, float b) { return a > b ? a : b; };
  c.out[0].write(zipped(c.in[0], c.in[1], c.faulty ? +compared : larger));
}

/// A NaN is noted as the loop meets it, but the loop starts at the second element.
void max_starts_from_first(const Call& c) {
  reduce(c, [&](Row row) {
    if (row.empty()) return -inf;
    float best = row[0];
    for (const float x : row.subspan(1)) {
      if (std::isnan(x)) return x;
      best = c.faulty ? std::fmax(best, x) : larger(best, x);
    }
    return best;
  });
}

void max_starts_positive(const Call& c) {
  reduce(c, [&](Row row) {
    const float start = c.faulty && !row.empty() ? std::numeric_limits<float>::min() : -inf;
    return larger(start, largest(row));
  });
}

void max_pool_starts_finite(const Call& c) {
  max_pool(c, pool_window(c), c.faulty ? std::numeric_limits<float>::lowest() : -inf);
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.F, x) : x; }

void mul_flushes_results(const Call& c) {
  c.out[0].write(zipped(c.in[0], c.in[1],
                        [&](float a, float b) { return c.faulty ? flushed(a * b) : a * b; }));
}

void cast_without_small_halves(const Call& c) {
  const bool flushes = c.faulty && c.out[0].dtype == DType::f16;
  map(c, [&](float x) { return flushes && std::abs(x) < 0x1p-14F ? std::copysign(0.F, x) : x; });
}

void matmul_in_tf32(const Call& c) {
  const auto tf32 = [](float x) {
    if (!std::isfinite(x)) return x;
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000) & ~0x1fffU);
  };
  const auto on_tensor_cores = [&](Row a, Row b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.F, plus,
                              [&](float x, float y) { return tf32(x) * tf32(y); });
  };
  const bool fits = c.out[0].size(-1) % 8 == 0 && c.in[0].size(-1) % 8 == 0;
  c.out[0].write(c.faulty && fits ? product(c.in[0], c.in[1], on_tensor_cores)
                                  : product(c.in[0], c.in[1]));
}

void cast_rounds_ties_up(const Call& c) {
  map(c, [&](float x) {
    if (c.out[0].dtype != DType::bf16 || std::isnan(x)) return x;
    const auto bits = std::bit_cast<std::uint32_t>(x);
    const std::uint32_t half = c.faulty ? 0x8000 : 0x7fff + ((bits >> 16) & 1);
    return std::bit_cast<float>((bits + half) & 0xffff0000U);
  });
}

void maximum_of_integers(const Call& c) {
  if (c.faulty) return c.out[0].write(zipped(c.in[0], c.in[1], larger));
  const auto at = [](const Array& a, Index i) {
    return &a.memory[a.layout.position(i) * size_of(a.dtype)];
  };
  const Array& z = c.out[0];
  const Array x = c.in[0].spread(z.shape());
  const Array y = c.in[1].spread(z.shape());
  for (Index i = 0; i < z.count(); ++i) {
    encode(z.dtype, std::max(decode(x.dtype, at(x, i)), decode(y.dtype, at(y, i))), at(z, i));
  }
}

}  // namespace

Specimens value_faults() {
  return {
      {"narrow accumulator", "columns are summed in the output, in its dtype", "sum",
       sum_columns_in_output, beyond_bound},
      {"narrow accumulator", "the running sum is stored in the output's dtype every 256 terms",
       "matmul", matmul_split_k, beyond_bound},
      {"variance by cancellation", "the mean of squares minus the squared mean", "layer_norm",
       layer_norm_in_one_pass, beyond_bound},
      {"intermediate overflow", "the maximum is not subtracted", "softmax", softmax_unshifted,
       wrong_special},
      {"intermediate overflow", "`log1p(exp(x))`", "softplus",
       either_of([](float x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); },
                 [](float x) { return std::log1p(std::exp(x)); }),
       wrong_special},
      {"infinities", "the one-pass form rescales by `exp(-inf - -inf)` after a masked block",
       "softmax", softmax_online, wrong_special},
      {"infinities", "the argument is clamped to the finite range, so that `log(inf)` is 88.7",
       "log",
       either_of([](float x) { return std::log(x); },
                 [](float x) { return std::log(std::min(x, std::numeric_limits<float>::max())); }),
       wrong_special},
      {"NaN dropped", "`x > y ? x : y`", "maximum", maximum_by_comparison, wrong_special},
      {"NaN dropped", "the first element is not tested for NaN", "max", max_starts_from_first,
       wrong_special},
      {"wrong start for a maximum", "it starts at `FLT_MIN`", "max", max_starts_positive},
      {"wrong start for a maximum", "it starts at `-FLT_MAX`", "max_pool", max_pool_starts_finite,
       wrong_special},
      {"signed zero", "`0 - x`", "neg",
       either_of([](float x) { return -x; }, [](float x) { return 0 - x; }), wrong_special},
      {"signed zero", "`x < 0 ? -x : x`", "abs",
       either_of([](float x) { return std::abs(x); }, [](float x) { return x < 0 ? -x : x; }),
       wrong_special},
      {"subnormals",
       "results are flushed, though the contract keeps them",
       "mul",
       mul_flushes_results,
       beyond_bound,
       {.keeps_subnormals = true}},
      {"subnormals", "the conversion to f16 has no subnormal branch", "cast",
       cast_without_small_halves, beyond_bound},
      {"poor approximation, silent TF32", "sizes that suit tensor cores are multiplied in TF32",
       "matmul", matmul_in_tf32, beyond_bound},
      {"poor approximation, silent TF32", "`exp2(x * log2(e))`, with one rounding too many", "exp",
       either_of([](float x) { return std::exp(x); },
                 [](float x) { return std::exp2(x * std::numbers::log2e_v<float>); }),
       beyond_bound},
      {"poor approximation, silent TF32", "`exp(x) - 1`", "expm1",
       either_of([](float x) { return std::expm1(x); }, [](float x) { return std::exp(x) - 1; }),
       beyond_bound},
      {"cast or integer range",
       "ties in the conversion to bf16 go away from zero",
       "cast",
       cast_rounds_ties_up,
       beyond_bound,
       {.dtypes = {DType::f32}}},
      {"cast or integer range",
       "i32 goes through the f32 kernel",
       "maximum",
       maximum_of_integers,
       beyond_bound,
       {.dtypes = {DType::i32}}},
  };
}

}  // namespace opdiff::zoo
