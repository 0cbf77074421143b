#include "oracle/orders.hpp"

#include "platform/own_work.hpp"
#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/orders.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

/// So many sums at once hide the time that each addition waits for the one before it.
constexpr std::size_t vectors = 4;
constexpr std::size_t panel_columns = vectors * width;

HWY_INLINE V stored_in(const Format& format, V x) {
  return format.precision == 24 ? hn::PromoteTo(d, hn::DemoteTo(d_f32, x)) : rounded(format, x);
}

/// Adds every `step`th term from `first` on, and gives each sum's largest running error.
HWY_INLINE void add_lane(std::span<const double> a, const double* panel, std::int64_t first,
                         std::int64_t step, const Format format, V* peak, V* most) {
  V sum[vectors];
  V exact[vectors];
  for (std::size_t j = 0; j < vectors; ++j) sum[j] = exact[j] = most[j] = all(0);
  for (std::int64_t k = first; k >= 0 && k < std::ssize(a); k += step) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < vectors; ++j) {
      const V term = all(a[k]) * hn::LoadU(d, panel + (k * panel_columns) + (j * width));
      exact[j] = exact[j] + term;
      sum[j] = stored_in(format, sum[j] + term);
      most[j] = hn::Max(most[j], hn::Abs(sum[j] - exact[j]));
      peak[j] = hn::Max(peak[j], hn::Abs(sum[j]));
    }
  }
}

void add_panel(std::span<const double> a, const double* panel, const Format& format, Sums sums,
               V* peak, V* drift) {
  for (std::size_t j = 0; j < vectors; ++j) peak[j] = drift[j] = all(0);
  for (const std::int64_t lanes : lanes_to_simulate(sums)) {
    for (const bool backward : {false, true}) {
      if (backward && sums == Sums::in_order) continue;
      V total[vectors] = {all(0), all(0), all(0), all(0)};
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        V most[vectors];
        add_lane(a, panel, backward ? std::ssize(a) - 1 - lane : lane, backward ? -lanes : lanes,
                 format, peak, most);
        for (std::size_t j = 0; j < vectors; ++j) total[j] = total[j] + most[j];
      }
      for (std::size_t j = 0; j < vectors; ++j) drift[j] = hn::Max(drift[j], total[j]);
    }
  }
}

}  // namespace

void simulate_orders(const Product& p, const Format& format, Sums sums, const std::uint8_t* marked,
                     double* drifts) {
  std::vector<double> panel(p.k * panel_columns);
  for (std::size_t left = 0; left < p.n; left += panel_columns) {
    check_not_given_up();
    const std::size_t count = std::min(panel_columns, p.n - left);
    for (std::size_t k = 0; k < p.k; ++k)
      std::copy_n(p.b + (k * p.n) + left, count, &panel[k * panel_columns]);
    for (std::size_t i = 0, at = left; i < p.m; ++i, at += p.n) {
      if (marked != nullptr && std::count(marked + at, marked + at + count, 1) == 0) continue;
      V peak[vectors];
      V drift[vectors];
      add_panel({p.a + (i * p.k), p.k}, panel.data(), format, sums, peak, drift);
      double found[2][panel_columns];
      for (std::size_t j = 0; j < vectors; ++j) {
        hn::StoreU(peak[j], d, &found[0][j * width]);
        hn::StoreU(drift[j], d, &found[1][j * width]);
      }
      // Only the marked ones, or the bounds would depend on the width of a vector.
      for (std::size_t j = 0; j < count; ++j) {
        if (marked != nullptr && marked[at + j] == 0) continue;
        p.c[at + j] = found[0][j];
        drifts[at + j] = found[1][j];
      }
    }
  }
}

void simulate_drift(std::span<const double> a, const double* b, std::size_t stride,
                    std::size_t count, const Format& format, double* drift) {
  for (std::size_t first = 0; first < count; first += vectors * width) {
    const std::size_t used = std::min(vectors, hwy::DivCeil(count - first, width));
    V worst[vectors] = {all(0), all(0), all(0), all(0)};
    for (const std::size_t lanes : {1, 2, 16, 64}) {
      V total[vectors] = {all(0), all(0), all(0), all(0)};
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        V sum[vectors] = {all(0), all(0), all(0), all(0)};
        V exact[vectors] = {all(0), all(0), all(0), all(0)};
        V most[vectors] = {all(0), all(0), all(0), all(0)};
        for (std::size_t k = lane; k < a.size(); k += lanes) {
          for (std::size_t j = 0; j < used; ++j) {
            const V term = all(a[k]) * hn::LoadU(d, b + (k * stride) + first + (j * width));
            exact[j] = exact[j] + term;
            sum[j] = stored_in(format, sum[j] + term);
            const V error = hn::Abs(sum[j] - exact[j]);
            most[j] = pick(error > most[j], error, most[j]);
          }
        }
        for (std::size_t j = 0; j < used; ++j) total[j] = total[j] + most[j];
      }
      const V share = all(1 / std::sqrt(static_cast<double>(lanes)));
      for (std::size_t j = 0; j < used; ++j) worst[j] = hn::Max(worst[j], total[j] * share);
    }
    for (std::size_t j = 0, at = first; j < used; ++j, at += width)
      hn::StoreN(worst[j], d, drift + at, count - at);
  }
}

void simulate_truncation(std::span<const double> a, const double* b, std::size_t stride,
                         std::size_t count, double step, double* lost) {
  for (std::size_t first = 0; first < count; first += width) {
    V sum = all(0);
    V cut = all(0);
    for (std::size_t k = 0; k < a.size(); ++k) {
      const V term = all(a[k]) * hn::LoadU(d, b + (k * stride) + first);
      sum = sum + term;
      const V grid = hn::Max(binade(sum) * all(step), all(0x1p-1000));
      const V rest = term - (hn::Trunc(term / grid) * grid);
      cut = cut + pick(is_finite(rest), rest, all(0));
    }
    hn::StoreN(hn::Abs(cut), d, lost + first, count - first);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(simulate_orders);
HWY_EXPORT(simulate_drift);
HWY_EXPORT(simulate_truncation);

void simulate_orders(const Product& product, const Format& format, Sums sums,
                     const std::uint8_t* marked, double* drift) {
  HWY_DYNAMIC_DISPATCH(simulate_orders)(product, format, sums, marked, drift);
}

void simulate_drift(std::span<const double> a, const double* b, std::size_t stride,
                    std::size_t count, const Format& format, double* drift) {
  HWY_DYNAMIC_DISPATCH(simulate_drift)(a, b, stride, count, format, drift);
}

void simulate_truncation(std::span<const double> a, const double* b, std::size_t stride,
                         std::size_t count, double step, double* lost) {
  HWY_DYNAMIC_DISPATCH(simulate_truncation)(a, b, stride, count, step, lost);
}

}  // namespace opdiff
#endif
