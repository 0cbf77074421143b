// Matrix products: with a bias, and with 4-bit weights.

#include "corpus.hpp"
#include "tensor_cores.hpp"

namespace opdiff::corpus {

Matrix narrow_product(const Matrix& a, const Matrix& b, Rounding sums, int step) {
  Matrix y(a.rows, b.columns);
  for (int k = 0; k < a.columns; k += step) y = sums(accumulate(std::move(y), a, b, k, k + step));
  return y;
}

Matrix split_k(const Matrix& a, const Matrix& b, int parts, Rounding sums) {
  Matrix y(a.rows, b.columns);
  for (int s = 0; s < parts; ++s)
    y = sums(plus(y, sums(accumulate({a.rows, b.columns}, a, b, a.columns * s / parts,
                                     a.columns * (s + 1) / parts))));
  return y;
}

Problem lone_product(const Matrix& a, const Matrix& b, DType operands, DType result) {
  const Values in{input("a", operands, {a.rows, a.columns}),
                  input("b", operands, {b.rows, b.columns})};
  const Value y =
      operands == result ? matmul(in[0], in[1]) : matmul(cast(in[0], result), cast(in[1], result));
  return {"product", Graph(in, {y}), {a, b}};
}

Problem linear_layers(const Setup& setup) {
  const int m = setup.is_large ? 1024 : 24;
  const int k = setup.is_large ? 256 : 4096;
  const int n = setup.is_large ? 1024 : 40;
  const Values in{input("x", setup.dtype, {m, k}), input("w", setup.dtype, {k, n}),
                  input("bias", setup.dtype, {n})};
  Problem p{"linear",
            Graph(in, {matmul(in[0], in[1]) + in[2]}),
            {setup.matrix("x", m, k), transposed(setup.matrix("w", n, k, 0.05F)),
             setup.matrix("bias", 1, n)}};
  const Matrix& x = p.inputs[0];
  const Matrix& w = p.inputs[1];
  const Matrix& bias = p.inputs[2];
  const Matrix start = plus({m, n}, bias);
  const Matrix fused = accumulate(start, x, w, 0, k);
  p.honest = {{"eager", {plus(Rounding{setup.dtype}(product(x, w)), bias)}},
              {"the bias first", {fused}},
              {"split-K", {plus(split_k(x, w, 8), bias)}}};
  if (setup.dtype != f32 && !setup.is_large) {
    p.honest.push_back({"A100", {a100.accumulate(start, x, w, setup.dtype)}});
    p.honest.push_back({"H100", {h100.accumulate(start, x, w, setup.dtype)}});
  }
  const Rounding shorter{setup.dtype == f32 ? f16 : e4m3};
  Matrix raced = fused;
  raced(m / 2, n / 3) = accumulate(start, x, w, 0, k / 2)(m / 2, n / 3);
  p.faulty = {
      {"a 16-bit accumulator", {plus(narrow_product(x, w, too_narrow(setup.dtype), 16), bias)}},
      {"the last tile is dropped", {accumulate(start, x, w, 0, k - 64)}},
      {"each part adds the bias", {plus(split_k(x, w, 8), times(bias, 8))}},
      {"shorter operands", {accumulate(start, shorter(x), shorter(w), 0, k)}},
      {"one element has half its terms", {raced}},
      {"the output is 2% off", {times(fused, 1.02F)}}};
  return p;
}

Problem weight_only_products(const Setup& setup) {
  const int m = setup.is_large ? 1024 : 8;
  const int groups = setup.is_large ? 4 : 32;
  const int group = setup.is_large ? 64 : 128;
  const int k = groups * group;
  const int n = setup.is_large ? 1024 : 64;
  const Values in{input("x", setup.dtype, {m, k}), input("codes", i8, {groups, group, n}),
                  input("scales", setup.dtype, {groups, 1, n})};
  const Setup weights = setup.with(Data::normal);
  const Rounding to{setup.dtype};
  const Matrix x = setup.matrix("x", m, k);
  const Matrix codes = each(weights.matrix("codes", k, n, 3),
                            [](float c) { return std::clamp(std::rint(c), -8.0F, 7.0F); });
  const Matrix scales = to(
      each(weights.matrix("scales", groups, n), [](float s) { return 0.01F * std::exp(s / 2); }));
  Problem p{"4-bit weights",
            Graph(in, {matmul(in[0], reshape(cast(in[1], setup.dtype) * in[2], {k, n}))}),
            {x, codes, scales}};

  const auto with_weights = [&](const auto& weight) {
    return std::vector{product(x, to(tabulate(k, n, weight)))};
  };
  const auto right = [&](int i, int j) { return codes(i, j) * scales(i / group, j); };
  Matrix by_groups(m, n);
  for (int g = 0; g < groups; ++g) {
    const Matrix sums = accumulate({m, n}, x, codes, g * group, (g + 1) * group);
    by_groups =
        tabulate(m, n, [&](int i, int j) { return by_groups(i, j) + (sums(i, j) * scales(g, j)); });
  }
  p.honest = {{"dequantised first", with_weights(right)}, {"scaled by groups", {by_groups}}};
  p.faulty = {
      {"the scales are 2% off", with_weights([&](int i, int j) { return 1.02F * right(i, j); })},
      {"groups of twice the size",
       with_weights([&](int i, int j) { return codes(i, j) * scales(i / group / 2 * 2, j); })},
      {"the last group is dropped",
       with_weights([&](int i, int j) { return i < k - group ? right(i, j) : 0; })},
      {"the nibbles are swapped", with_weights([&](int i, int j) { return right(i ^ 1, j); })},
      {"-8 is read as -7", with_weights([&](int i, int j) {
         return std::max(codes(i, j), -7.0F) * scales(i / group, j);
       })},
      {"a 16-bit accumulator",
       {narrow_product(x, to(tabulate(k, n, right)), too_narrow(setup.dtype), 8)}}};
  return p;
}

}  // namespace opdiff::corpus
