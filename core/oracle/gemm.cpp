#include "oracle/gemm.hpp"

#include <hwy/aligned_allocator.h>

#include "platform/own_work.hpp"
#include "tensor/simd.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oracle/gemm.cpp"
#include <hwy/foreach_target.h>

#include "tensor/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace {

using Terms = Product::Terms;

// A tile of c stays in registers, and a block of b in the second-level cache.
constexpr std::size_t tile_rows = width == 8 ? 8 : 4;
constexpr std::size_t block_depth = 256;
constexpr std::size_t block_columns = 192;

}  // namespace

bool are_zero_or_within(std::span<const double> numbers, double least, double largest,
                        bool or_nan) {
  for (std::size_t i = 0; i < numbers.size(); i += width) {
    const V size =
        hn::Abs(numbers.size() - i >= width ? hn::LoadU(d, &numbers[i])
                                            : hn::LoadN(d, &numbers[i], numbers.size() - i));
    if (!every(is_zero(size) | ((size >= all(least)) & (size <= all(largest))) |
               (everywhere(or_nan) & hn::IsNaN(size)))) {
      return false;
    }
  }
  return true;
}

namespace {

template <Terms Kind>
struct Multiplier {
  static constexpr bool rough = Kind == Terms::rough || Kind == Terms::rough_squares;
  static constexpr bool is_exact =
      rough || Kind == Terms::of_f32 || Kind == Terms::magnitudes_of_f32;
  using T = std::conditional_t<rough, float, double>;
  using Tag = hn::Repartition<T, D>;
  /// A product that is not fused needs a register of its own.
  static constexpr std::size_t tile_vectors = is_exact || width == 8 ? 3 : 2;
  static constexpr std::size_t lanes = hn::MaxLanes(Tag());
  static constexpr std::size_t tile_columns = tile_vectors * lanes;

  /// Copies up to a vector of factors to `to`, and zeros after them.
  HWY_INLINE static void convert(const double* from, std::size_t count, T* to) {
    V x = count >= width ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
    if constexpr (Kind == Terms::magnitudes || Kind == Terms::magnitudes_of_f32) x = hn::Abs(x);
    if constexpr (Kind == Terms::squares || Kind == Terms::rough_squares) x = x * x;
    if constexpr (rough) {
      // With 12 bits in each factor, a product in f32 is exact, and so the same fused or not.
      const auto up = hn::BitCast(d_bits, x) + hn::Set(d_bits, std::uint64_t{1} << 40);
      x = hn::BitCast(d, hn::ShiftLeft<41>(hn::ShiftRight<41>(up)));
      hn::StoreU(hn::DemoteTo(d_f32, x), d_f32, to);
    } else {
      hn::StoreU(x, d, to);
    }
  }

  /// The sums of `depth` terms, from `tile_rows` rows of `a` and `depth` rows of `b`.
  HWY_NOINLINE static void tile(const T* a, const T* b, std::size_t depth, T* sums) {
    constexpr Tag t;
    hn::Vec<Tag> c[tile_rows][tile_vectors];
#pragma GCC unroll 24
    for (std::size_t i = 0; i < tile_rows * tile_vectors; ++i)
      c[i / tile_vectors][i % tile_vectors] = hn::Zero(t);
    for (std::size_t k = 0; k < depth; ++k, b += tile_columns) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < tile_rows; ++i) {
        const auto left = hn::Set(t, a[(i * block_depth) + k]);
#pragma GCC unroll 3
        for (std::size_t j = 0; j < tile_vectors; ++j) {
          const auto right = hn::Load(t, b + (j * lanes));
          c[i][j] = is_exact ? hn::MulAdd(left, right, c[i][j]) : c[i][j] + (left * right);
        }
      }
    }
#pragma GCC unroll 24
    for (std::size_t i = 0; i < tile_rows * tile_vectors; ++i)
      hn::Store(c[i / tile_vectors][i % tile_vectors], t, sums + (i * lanes));
  }

  HWY_INLINE static void add_to(double* c, const T* sums, std::size_t count) {
    for (std::size_t j = 0; j < count; j += width) {
      V x;
      if constexpr (rough) {
        x = hn::PromoteTo(d, hn::LoadU(d_f32, sums + j));
      } else {
        x = hn::LoadU(d, sums + j);
      }
      if (count - j >= width) {
        hn::StoreU(x + hn::LoadU(d, c + j), d, c + j);
      } else {
        hn::StoreN(x + hn::LoadN(d, c + j, count - j), d, c + j, count - j);
      }
    }
  }

  static void pack_b(const double* b, std::size_t stride, std::size_t depth, std::size_t columns,
                     T* to) {
    for (std::size_t k = 0; k < depth; ++k) {
      for (std::size_t j = 0; j < hwy::RoundUpTo(columns, tile_columns); j += width) {
        convert(b + (k * stride) + std::min(j, columns), columns - std::min(j, columns),
                to + (j / tile_columns * tile_columns * depth) + (k * tile_columns) +
                    (j % tile_columns));
      }
    }
  }

  /// As the masked half of causal attention's weights does.
  static bool adds_nothing(const Product& p, std::size_t top, std::size_t height, std::size_t first,
                           std::size_t depth) {
    for (std::size_t i = top + height; i-- > top;) {
      if (!are_zero_or_within({p.a + (i * p.k) + first, depth}, 0, 0, false)) return false;
    }
    return are_zero_or_within({p.b + (first * p.n), depth * p.n}, 0, 0x1p60, false);
  }

  static void run(const Product& p) {
    const std::size_t rows = hwy::RoundUpTo(p.m, tile_rows);
    const std::size_t most_rows = std::min<std::size_t>(rows, 1024);
    const auto a = hwy::AllocateAligned<T>(most_rows * block_depth);
    const auto b = hwy::AllocateAligned<T>(std::min(p.k, block_depth) * block_columns);
    HWY_ALIGN T sums[tile_rows * tile_columns];
    for (std::size_t top = 0; top < p.m; top += most_rows) {
      const std::size_t height = std::min(most_rows, p.m - top);
      for (std::size_t first = 0; first < p.k; first += block_depth) {
        check_not_given_up();
        const std::size_t depth = std::min(block_depth, p.k - first);
        if (adds_nothing(p, top, height, first, depth)) continue;
        for (std::size_t i = 0; i < hwy::RoundUpTo(height, tile_rows); ++i) {
          const double* row = p.a + ((top + std::min(i, height - 1)) * p.k) + first;
          for (std::size_t k = 0; k < depth; k += width)
            convert(row + k, depth - k, &a[(i * block_depth) + k]);
        }
        for (std::size_t left = 0; left < p.n; left += block_columns) {
          const std::size_t columns = std::min(block_columns, p.n - left);
          pack_b(p.b + (first * p.n) + left, p.n, depth, columns, b.get());
          for (std::size_t i = 0; i < height; i += tile_rows) {
            for (std::size_t j = 0; j < columns; j += tile_columns) {
              double* c = p.c + ((top + i) * p.n) + left + j;
              const std::size_t count = std::min(tile_columns, columns - j);
              const std::size_t used = std::min(tile_rows, height - i);
              for (std::size_t r = 0; r < used; ++r) {
                for (std::size_t x = 0; x < count; x += 8) __builtin_prefetch(c + (r * p.n) + x);
              }
              tile(&a[i * block_depth], &b[j * depth], depth, sums);
              for (std::size_t r = 0; r < used; ++r)
                add_to(c + (r * p.n), sums + (r * tile_columns), count);
            }
          }
        }
      }
    }
  }
};

}  // namespace

void accumulate(const Product& product, Terms terms) {
  constexpr std::array runs{Multiplier<Terms::as_they_are>::run,
                            Multiplier<Terms::of_f32>::run,
                            Multiplier<Terms::rough>::run,
                            Multiplier<Terms::magnitudes>::run,
                            Multiplier<Terms::magnitudes_of_f32>::run,
                            Multiplier<Terms::squares>::run,
                            Multiplier<Terms::rough_squares>::run};
  runs[static_cast<std::size_t>(terms)](product);
}

void take_roots(std::span<const double> squares, double* roots) {
  for (std::size_t i = 0; i < squares.size(); i += width) {
    const std::size_t left = squares.size() - i;
    hn::StoreN(hn::Sqrt(hn::LoadN(d, &squares[i], left)), d, roots + i, left);
  }
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(accumulate);
HWY_EXPORT(are_zero_or_within);
HWY_EXPORT(take_roots);

bool are_zero_or_within(std::span<const double> numbers, double least, double largest,
                        bool or_nan) {
  return HWY_DYNAMIC_DISPATCH(are_zero_or_within)(numbers, least, largest, or_nan);
}

void take_roots(std::span<const double> squares, double* roots) {
  HWY_DYNAMIC_DISPATCH(take_roots)(squares, roots);
}

void accumulate(const Product& product, Product::Terms terms) {
  if (product.m * product.k * product.n > 0) HWY_DYNAMIC_DISPATCH(accumulate)(product, terms);
}

}  // namespace opdiff
#endif
