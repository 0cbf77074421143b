#include "cases/common.hpp"

namespace opdiff {
namespace {

using enum DType;

ShapeList products() {
  ShapeList list = around_vector_widths([](std::int64_t k) { return Shapes{{3, k}, {k, 5}}; });
  list.insert(list.begin(), {{{17, 33}, {33, 19}},
                             {{32, 64}, {64, 32}},
                             {{16, 16}, {16, 16}},
                             {{1, 67}, {67, 9}},
                             {{9, 67}, {67, 1}},
                             {{65, 1}, {1, 31}},
                             {{3, 7, 9}, {3, 9, 5}},
                             {{3, 7, 9}, {9, 17}},
                             {{2, 1, 5, 9}, {3, 9, 4}},
                             {{2, 3, 4, 6}, {2, 3, 6, 5}},
                             {{3, 2, 5, 4}, {3, 2, 4, 4}},
                             {{2, 4, 3, 8}, {1, 1, 8, 3}},
                             {{3, 0}, {0, 4}},
                             {{0, 3}, {3, 4}},
                             {{391, 257}, {257, 67}},
                             {{65537, 1, 2}, {2, 1}},
                             {{9, long_axis}, {long_axis, 5}},
                             {{1, long_axis}, {long_axis, 5}},
                             {{5, long_axis}, {long_axis, 1}}});
  return list;
}

void add_products(Cases& cases) {
  cases.add("matmul")
      .shapes(products())
      .fills(summands())
      .more_dtypes({i32})
      .sampled_shapes(around_vector_widths([](std::int64_t m) { return Shapes{{m, 3}, {3, 5}}; }))
      .sampled_shapes(around_vector_widths([](std::int64_t n) { return Shapes{{5, 3}, {3, n}}; }));

  ShapeList biased = products();
  for (Shapes& shapes : biased) shapes.push_back({shapes[1].back()});
  cases.add("gemm").shapes(biased).fills(summands());
  cases.add("gemm", {{"transpose_a", 1}})
      .label("ta")
      .shapes({{{33, 17}, {33, 19}}, {{3, 9, 9}, {9, 9}, {9, 1}}});
  cases.add("gemm", {{"transpose_b", 1}})
      .label("tb")
      .shapes({{{17, 33}, {19, 33}, {}}, {{3, 9, 9}, {3, 9, 9}}});
  cases.add("gemm", {{"transpose_a", 1}, {"transpose_b", 1}})
      .label("ta_tb")
      .shapes({{{33, 17}, {19, 33}}, {{9, 9}, {9, 9}}});
  const ShapeList plain{{{17, 33}, {33, 19}}, {{5, 257}, {257, 8}, {8}}};
  cases.add("gemm", {{"dtype", "f32"}}).label("to_f32").shapes(plain).dtypes({bf16, f16});
  cases.add("gemm", {{"dtype", "bf16"}}).label("to_bf16").shapes(plain).dtypes({f32});
  cases.add("gemm")
      .label("int8")
      .shapes(plain)
      .dtypes({u8, i8})
      .pin(1, i8)
      .pin(2, i32, Fill::normal)
      .fills(Fill::normal, Fill::whole_range, Fill::special);
}

void add_einsum(Cases& cases) {
  cases.add("einsum", {{"equation", "b...k,b...kn->bn..."}})
      .shapes({{{2, 5, 9}, {2, 5, 9, 4}},
               {{3, 17}, {3, 17, 5}},
               {{2, 1, 3, 7}, {2, 1, 3, 7, 2}},
               {{3, 257}, {3, 257, 131}}})
      .shapes(around_vector_widths([](std::int64_t k) { return Shapes{{2, k}, {2, k, 3}}; }))
      .fills(Fill::normal, Fill::positive, Fill::small_integers, Fill::wide);
  const auto add = [&](const char* label, const char* equation, const Shapes& shapes) {
    cases.add("einsum", {{"equation", equation}}).label(label).shapes({shapes});
  };
  add("heads", "bqhd,bkhd->bhqk", {{2, 5, 3, 8}, {2, 7, 3, 8}});
  add("three", "ij,jk,kl", {{5, 17}, {17, 9}, {9, 4}});
  add("diagonal", "bii->ib", {{3, 9, 9}});
  add("outer", "ij,k->ki", {{7, 9}, {17}});
}

/// For operands of whole tiles, of which 257 are 4,112 elements long.
ShapeList around_tile_counts(const std::function<Shapes(std::int64_t)>& operands) {
  ShapeList list;
  for (std::int64_t count = 4; count <= 256; count *= 2) {
    list.insert(list.end(), {operands(count - 1), operands(count + 1)});
  }
  return list;
}

void add_tiled(Cases& cases) {
  ShapeList matrices = around_vector_widths([](std::int64_t n) { return Shapes{{3, n}}; });
  matrices.insert(matrices.begin(),
                  {{{17, 33}}, {{32, 16}}, {{2, 1, 19, 5}}, {{0, 5}}, {{317, 317}}});
  const auto there_and_back = [](const char* format) {
    return [=](const Value& x) {
      const Shape size = sizes_of(x.shape(), x.rank() - 4);
      const bool by_rows = format[1] == 'Z';
      const std::int64_t rows = std::max<std::int64_t>((size[by_rows ? 0 : 1] * 16) - 3, 0);
      const std::int64_t columns = (size[by_rows ? 1 : 0] * 16) - 1;
      return call("from_fractal", {x}, {{"format", format}, {"rows", rows}, {"columns", columns}});
    };
  };
  const ShapeList tiles = each({{2, 3, 16, 16}, {2, 1, 2, 16, 16}, {1, 1, 16, 16}});
  cases.add("to_fractal").shapes(matrices).fills(Fill::normal, Fill::special).more_dtypes({i8});
  cases.add("from_fractal", there_and_back("zN"))
      .shapes(tiles)
      .shapes(each({{20, 20, 16, 16}}))
      .shapes(around_tile_counts([](std::int64_t n) { return Shapes{{n, 1, 16, 16}}; }))
      .fills(Fill::normal, Fill::special)
      .more_dtypes({i8});
  for (const char* format : {"zZ", "nZ", "nN"}) {
    cases.add("to_fractal", {{"format", format}})
        .label(format)
        .shapes(each({{17, 33}, {2, 19, 35}}));
    cases.add("from_fractal", there_and_back(format)).label(format).shapes(tiles);
  }

  // [M1, K1] tiles times [K1, N1] tiles. A capital N swaps the two.
  const auto operands = [](std::string_view a, std::string_view b, std::int64_t m, std::int64_t k,
                           std::int64_t n) {
    return Shapes{a[1] == 'Z' ? Shape{m, k, 16, 16} : Shape{k, m, 16, 16},
                  b[1] == 'Z' ? Shape{k, n, 16, 16} : Shape{n, k, 16, 16}};
  };
  cases.add("fractal_matmul")
      .fills(summands())
      .shapes({operands("zZ", "nZ", 2, 3, 1),
               operands("zZ", "nZ", 1, 2, 2),
               operands("zZ", "nZ", 20, 20, 1),
               {{2, 1, 2, 16, 16}, {2, 1, 16, 16}}})
      .shapes(around_tile_counts([&](std::int64_t k) { return operands("zZ", "nZ", 1, k, 1); }));
  for (const auto& [a, b] : {std::pair{"nN", "nZ"}, {"zZ", "zN"}, {"nN", "zN"}, {"zN", "nZ"}}) {
    cases.add("fractal_matmul", {{"a_format", a}, {"b_format", b}})
        .label(std::string(a) + "_" + b)
        .shapes({operands(a, b, 2, 3, 2), operands(a, b, 2, 2, 2)})
        .fills(Fill::normal, Fill::small_integers);
  }
}

}  // namespace

void add_matrix_cases(Cases& cases) {
  add_products(cases);
  add_einsum(cases);
  add_tiled(cases);
}

}  // namespace opdiff
