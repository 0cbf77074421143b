// Faults of kernels that work along long rows, or sort them.

#include <algorithm>
#include <cmath>

#include "tests/zoo/specimen.hpp"

namespace opdiff::zoo {
namespace {

constexpr std::size_t most_terms = 4096;

Row cut_short(Row terms, bool cuts) {
  return terms.first(cuts ? std::min(terms.size(), most_terms) : terms.size());
}

/// `has_own_kernel` says which calls go to the kernel that stops.
std::function<void(const Call&)> product_cut_short(bool (*has_own_kernel)(const Array& result)) {
  return [=](const Call& c) {
    const bool cuts = c.faulty && has_own_kernel(c.out[0]);
    c.out[0].write(product(c.in[0], c.in[1], [&](Row a, Row b) {
      return dot(cut_short(a, cuts), cut_short(b, cuts));
    }));
  };
}

void sum_cut_short(const Call& c) {
  const bool cuts = c.faulty && c.out[0].dtype == DType::f16 && c.out[0].count() == 1;
  reduce(c, [&](Row terms) { return total(cut_short(terms, cuts)); });
}

void softmax_starts_finite(const Call& c) {
  map_rows(c, [&](Row row) {
    const float top = larger(largest(row), c.faulty && largest(row) > -inf ? -50000 : -inf);
    for (float& x : row) x = std::exp(x - top);
    const float sum = total(row);
    for (float& x : row) x /= sum;
  });
}

/// Without its fault it takes the last of tied elements first, which is as right as any order.
void top_k_looks_values_up(const Call& c) {
  const Index axis = c.attributes.integer("axis");
  const bool descends = c.attributes.integer("descending") != 0;
  Floats x = c.in[0].with_last({axis}).read();
  Floats values;
  Floats places;
  const auto is_less = [](float a, float b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  for_each_row(x, c.in[0].count() / c.in[0].size(axis), [&](Index, Row row) {
    Shape order = axis_range(0, std::ssize(row));
    std::ranges::reverse(order);
    std::ranges::stable_sort(order, [&](Index i, Index j) {
      return descends ? is_less(row[j], row[i]) : is_less(row[i], row[j]);
    });
    for (const Index i : std::span(order).first(c.out[0].size(axis))) {
      values.push_back(row[i]);
      const bool looks_up = c.faulty && !std::isnan(row[i]);
      places.push_back(
          static_cast<float>(looks_up ? std::ranges::find(row, row[i]) - row.begin() : i));
    }
  });
  c.out[0].with_last({axis}).write(values);
  c.out[1].with_last({axis}).write(places);
}

}  // namespace

Specimens row_faults() {
  const char* cut = "long reduction cut short";
  return {
      {cut, "the bf16 kernel stops after 4,096 terms", "matmul",
       product_cut_short([](const Array& y) {
         return y.dtype == DType::bf16 && y.size(-1) > 1 && y.size(-2) > 1;
       }),
       beyond_bound},
      {cut, "the f16 kernel for one row stops after 4,096 terms", "matmul",
       product_cut_short([](const Array& y) { return y.dtype == DType::f16 && y.size(-2) == 1; }),
       beyond_bound},
      {cut, "the f32 kernel for one column stops after 4,096 terms", "matmul",
       product_cut_short([](const Array& y) { return y.dtype == DType::f32 && y.size(-1) == 1; }),
       beyond_bound},
      {cut, "the f16 kernel for one result stops after 4,096 terms", "sum", sum_cut_short,
       beyond_bound},
      {"finite stand-in for -inf", "the maximum starts at -50,000", "softmax",
       softmax_starts_finite, wrong_special},
      {"ties and singularities", "each value is looked up, so tied ones get one index", "topk",
       top_k_looks_values_up, "wrong indices"},
  };
}

}  // namespace opdiff::zoo
