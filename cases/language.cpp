// The kernels of language models.

#include "cases/common.hpp"
#include "tensor/number.hpp"
#include "tensor/random.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using enum DType;

void add_attention(Cases& cases) {
  const ShapeList heads{
      {{2, 2, 9, 8}, {2, 2, 17, 8}, {2, 2, 17, 5}}, {{1, 3, 1, 16}, {1, 3, 33, 16}}, {{7, 4}}};
  cases.add("attention")
      .shapes(heads)
      .shapes({{{2, 3, 8}, {2, 6257, 8}}, {{1, 4}, {long_axis, 4}}})
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{2, 3}, {n, 3}}; }))
      .fills(Fill::normal, Fill::positive, Fill::small_integers, Fill::tiny, Fill::gaussian(0, 8));
  // Enough outputs for a bias of a fraction of a 16-bit step to show, and enough keys for the
  // weights' own rounding to average out.
  cases.add("attention")
      .label("head")
      .shapes({{{48, 32}, {200, 32}}})
      .fills(Fill::normal, Fill::positive);
  cases.add("attention", {{"causal", 1}, {"scale", 0.3}}).label("causal").shapes(heads);
  const ShapeList masked{{{2, 2, 9, 8}, {2, 2, 17, 8}, {2, 2, 17, 5}, {9, 17}},
                         {{3, 2, 4}, {3, 67, 4}, {3, 67, 4}, {3, 1, 67}}};
  cases.add("attention").label("added_mask").shapes(masked).pin(3, Fill::masked);
  cases.add("attention", {{"causal", 1}})
      .label("bool_mask")
      .shapes(masked)
      .pin(3, boolean, Fill::binary(0.9));
}

/// Normal, but for the first element of each row.
Fill led_by(double first) {
  return {fmt::format("led_by_{:g}", first), [=](const Fill::Element& e) {
            return e.index % e.row == 0 ? first : normal_from(e.bits);
          }};
}

/// What decoding with a cache of keys and values adds.
void add_cached_attention(Cases& cases) {
  const Attributes last{{"causal", 1}, {"corner", "bottom_right"}};
  const ShapeList cached{
      {{2, 2, 5, 8}, {2, 2, 37, 8}}, {{1, 3, 1, 16}, {1, 3, 33, 16}}, {{19, 4}, {19, 4}}};
  const ShapeList grouped{{{2, 6, 5, 8}, {2, 2, 17, 8}},
                          {{1, 4, 1, 16}, {1, 2, 33, 16}, {1, 2, 33, 5}},
                          {{2, 3, 5, 4}, {2, 1, 19, 4}}};
  cases.add("attention", last).label("bottom_right").shapes(cached);
  cases.add("attention").label("fewer_key_heads").shapes(grouped);
  cases.add("attention", last.with("window", Shape{6, 0})).label("window").shapes(cached);
  cases.add("attention", {{"window", Shape{2, 3}}}).label("both_ways").shapes(cached);
  cases.add("attention", {{"soft_cap", 2.0}}).label("soft_cap").shapes(cached);
  cases.add("attention", last.with("logsumexp", 1).with("soft_cap", 30.0))
      .label("logsumexp")
      .shapes(grouped);
  // Each score is near -65,536.
  cases.add("attention", {{"scale", 0.25}, {"causal", 1}})
      .label("low_logits")
      .shapes({{{2, 19, 4}, {2, 19, 4}}})
      .dtypes({f32, f64})
      .pin(0, led_by(256))
      .pin(1, led_by(-1024))
      .as_written();

  const auto with_lengths = [](const Attributes& a) {
    return [a](const Value& q, const Value& k, const Value& v, const Value& keys) {
      return call("attention", {q, k, v, keys}, a);
    };
  };
  const ShapeList batches{{{5, 4, 3, 8}, {5, 2, 37, 8}, {5, 2, 37, 8}, {5}}};
  cases.add("attention", with_lengths(last))
      .label("lengths")
      .shapes(batches)
      .pin(3, i32, Fill::integers(3, 37));
  const Fill stale{"stale",
                   [](const Fill::Element& e) {
                     return e.index / e.row % 37 < 20 ? normal_from(e.bits) : not_a_number;
                   },
                   true};
  cases.add("attention", with_lengths({}))
      .label("stale_cache")
      .shapes(batches)
      .pin(1, stale)
      .pin(2, stale)
      .pin(3, i64, Fill::integers(1, 20))
      .as_written();
  cases
      .add("attention",
           [=](const Value& q, const Value& k, const Value& v, const Value& keys,
               const Value& queries) { return call("attention", {q, k, v, keys, queries}, last); })
      .label("both_lengths")
      .shapes(batches)
      .pin(3, i32, Fill::integers(3, 37))
      .pin(4, i32, Fill::integers(2, 3));
}

void add_rope(Cases& cases) {
  const auto rope = [&](const Attributes& a) -> Case& {
    return cases.add("rope", a).pin(1, Fill::uniform(-1, 1)).pin(2, Fill::uniform(-1, 1));
  };
  const ShapeList whole{{{2, 3, 5, 16}, {5, 8}}, {{2, 5, 3, 6}, {2, 5, 1, 3}}, {{3, 1, 64}, {32}}};
  const ShapeList partial{{{2, 3, 5, 17}, {5, 4}}, {{7, 32}, {7, 3}}};
  rope({})
      .shapes(whole)
      .shapes({{{0, 4}, {0, 2}}, {{2, 393, 128}, {393, 64}}})
      .shapes(around_vector_widths([](std::int64_t n) { return Shapes{{2, 2 * n}, {2, n}}; }))
      .fills(Fill::normal, Fill::small_integers, Fill::tiny, Fill::wide, Fill::large_mean,
             Fill::rare_special);
  rope({}).label("partial").shapes(partial);
  rope({{"interleaved", 1}})
      .label("interleaved")
      .shapes(joined(whole, partial))
      .keep_wide(1)
      .keep_wide(2);
}

void add_gated_units(Cases& cases) {
  cases.add("glu")
      .shapes(elementwise_shapes())
      .fills(Fill::normal, Fill::zeros, Fill::small_integers, Fill::tiny, Fill::wide,
             Fill::rare_special);
  for (const char* activation : {"gelu", "gelu_tanh", "sigmoid", "relu"})
    cases.add("glu", {{"activation", activation}}).label(activation).shapes(each({{13, 161}}));
}

void add_experts(Cases& cases) {
  const auto experts = [](std::int64_t count, std::int64_t rows, std::int64_t k, std::int64_t n) {
    return Shapes{{count, k, n}, {rows}, {rows, k}};
  };
  cases.add("grouped_matmul")
      .shapes({experts(3, 17, 33, 19), experts(8, 5, 16, 16), experts(1, 9, 7, 1),
               experts(2, 0, 3, 4), experts(3, 67, 257, 131), experts(2, 1, long_axis, 3)})
      .shapes(around_vector_widths([&](std::int64_t k) { return experts(2, 3, k, 2); }))
      .fills(Fill::normal, Fill::positive, Fill::small_integers, Fill::wide, Fill::rare_special)
      .indices(1, 0);
}

void add_sorting(Cases& cases) {
  const std::vector<DType> integers{i32, i64, u8};
  cases.add("sort").shapes(row_shapes()).fills(contenders()).more_dtypes(integers);
  const auto largest = [](const Value& x) {
    return call_all("topk", {x}, {{"k", std::min<std::int64_t>((x.shape().back() + 1) / 2, 8)}});
  };
  cases.add("topk", largest).shapes(row_shapes()).fills(contenders()).more_dtypes(integers);
  cases.add("order")
      .shapes(row_shapes())
      .fills(Fill::normal, Fill::small_integers, Fill::rare_special);
  const auto with_ties = [&](const char* op, const char* label, const Attributes& a) {
    cases.add(op, a)
        .label(label)
        .shapes(each({{3, 17, 5}, {2, 16, 3, 9}}))
        .fills(Fill::small_integers, Fill::normal, Fill::rare_special);
  };
  with_ties("sort", "stable", {{"stable", 1}});
  with_ties("sort", "stable_descending", {{"stable", 1}, {"descending", 1}, {"axis", 1}});
  with_ties("topk", "least", {{"k", 3}, {"descending", 0}, {"axis", 1}});
  with_ties("order", "indices", {{"gives", "indices"}, {"descending", 1}});
  with_ties("order", "ranks", {{"gives", "ranks"}, {"axis", 0}});
}

}  // namespace

void add_language_cases(Cases& cases) {
  add_attention(cases);
  add_cached_attention(cases);
  add_rope(cases);
  add_gated_units(cases);
  add_experts(cases);
  add_sorting(cases);
}

}  // namespace opdiff
