// The bounds of sums and dot products: wide enough for any honest order, and no wider.

#include "support.hpp"

namespace opdiff {
namespace {

/// The terms are `a[i] * b[i]`.
template <class T>
struct Terms {
  std::span<const T> a;
  std::span<const T> b;
  bool fused = false;

  std::size_t size() const { return a.size(); }
  T added(T sum, std::size_t i) const {
    return fused ? std::fma(a[i], b[i], sum) : sum + (a[i] * b[i]);
  }
  Terms part(std::size_t first, std::size_t count) const {
    count = std::min(count, size() - first);
    return {a.subspan(first, count), b.subspan(first, count), fused};
  }
};

template <class T>
T in_lanes(const Terms<T>& t, std::size_t count) {
  std::array<T, 64> lanes{};
  for (std::size_t i = 0; i < t.size(); ++i) lanes[i % count] = t.added(lanes[i % count], i);
  for (std::size_t i = 1; i < count; ++i) lanes[0] += lanes[i];
  return lanes[0];
}

template <class T>
T backward(const Terms<T>& t) {
  T sum = 0;
  for (std::size_t i = t.size(); i-- > 0;) sum = t.added(sum, i);
  return sum;
}

template <class T>
T pairwise(const Terms<T>& t) {
  if (t.size() <= 2) return backward(t);
  return pairwise(t.part(0, t.size() / 2)) + pairwise(t.part(t.size() / 2, t.size()));
}

template <class T>
T blocked(const Terms<T>& t, std::size_t block, std::size_t lanes) {
  T sum = 0;
  for (std::size_t i = 0; i < t.size(); i += block) sum += in_lanes(t.part(i, block), lanes);
  return sum;
}

template <class T>
T kahan(const Terms<T>& t) {
  T sum = 0;
  T lost = 0;
  for (std::size_t i = 0; i < t.size(); ++i) {
    const T term = t.added(-lost, i);
    const T next = sum + term;
    lost = (next - sum) - term;
    sum = next;
  }
  return sum;
}

template <class T>
Numbers honest_results(const Numbers& first, const Numbers& second) {
  const std::vector<T> a(first.begin(), first.end());
  const std::vector<T> b(second.begin(), second.end());
  Numbers results;
  for (const bool fused : {false, true}) {
    const Terms<T> t{a, b, fused};
    results.insert(results.end(), {backward(t), pairwise(t), kahan(t), blocked(t, 128, 1),
                                   blocked(t, 1000, 1), blocked(t, 256, 8)});
    for (const std::size_t lanes : {1, 2, 4, 5, 8, 16, 32, 64})
      results.push_back(in_lanes(t, lanes));
  }
  return results;
}

std::map<std::string, Numbers> awkward_data(DType dtype, std::int64_t count) {
  const Numbers normal = Fill::normal.generate(dtype, {count}, count).values();
  const Numbers positive = Fill::positive.generate(dtype, {count}, count).values();
  std::map<std::string, Numbers> data{
      {"random", normal},        {"one sign", positive},
      {"sorted", normal},        {"constant", Numbers(count, positive[0])},
      {"alternating", positive}, {"large, then tiny", positive}};
  std::ranges::sort(data["sorted"]);
  for (std::int64_t i = 1; i < count; i += 2) data["alternating"][i] *= -1;
  for (double& x : data["large, then tiny"]) x *= format_of(dtype).unit_roundoff / 4;
  data["large, then tiny"][0] = 1;
  return data;
}

bool passes(const char* op, const Tensors& in, double result, const Contract& contract = {}) {
  const Graph graph = node_graph(op, in);
  const Type& type = graph.type(graph.outputs()[0]);
  return !judged(graph, in, {Tensor(type.dtype, type.shape, Numbers{result})}, contract).fault;
}

Tensors factors(DType dtype, const Numbers& a, const Numbers& b) {
  return {Tensor(dtype, {1, std::ssize(a)}, a), Tensor(dtype, {std::ssize(b), 1}, b)};
}

TEST_CASE("honest sums and dot products are accepted, in any order") {
  for (const DType dtype : {f32, f64}) {
    const auto honest = dtype == f32 ? honest_results<float> : honest_results<double>;
    for (const std::int64_t count : {1, 2, 3, 7, 33, 100, 257, 1000, 4097, 65537}) {
      if (dtype == f64 && count > 5000) continue;
      for (const auto& [kind, a] : awkward_data(dtype, count)) {
        const Numbers b = kind == "random" ? Fill::normal.generate(dtype, {count}, 0).values()
                                           : Numbers(count, format_of(dtype).round(0.7));
        const Numbers sums = honest(a, Numbers(count, 1));
        const Numbers dots = honest(a, b);
        CAPTURE(to_string(dtype), count, kind, sums, dots);
        // A range has no gaps, so the two extremes stand for all.
        CHECK(passes("sum", {row(dtype, a)}, std::ranges::min(sums)));
        CHECK(passes("sum", {row(dtype, a)}, std::ranges::max(sums)));
        CHECK(passes("matmul", factors(dtype, a, b), std::ranges::min(dots)));
        CHECK(passes("matmul", factors(dtype, a, b), std::ranges::max(dots)));
      }
    }
  }
}

TEST_CASE("an honest running sum is accepted at every length") {
  for (auto [kind, a] : awkward_data(f32, 3000)) {
    const Tensors in{row(f32, a)};
    float sum = 0;
    for (double& x : a) x = sum += static_cast<float>(x);
    CAPTURE(kind);
    CHECK(!judged(node_graph("cumsum", in), in, {row(f32, a)}).fault);
  }
}

TEST_CASE("each bound of a sum holds the one before it, and a result just outside is rejected") {
  for (const auto& [kind, a] : awkward_data(f32, 1000)) {
    for (const auto& [op, in] :
         {std::pair{"sum", Tensors{row(f32, a)}}, {"matmul", factors(f32, a, Numbers(1000, 1))}}) {
      const auto range = [&](Sums sums) {
        return evaluate(node_graph(op, in), in, {}, sums)[0].elements[0];
      };
      const Range y = range(Sums::simulated);
      const double ulp = format_of(f32).ulp(std::abs(y.value) + y.radius());
      CAPTURE(kind, op);
      CHECK(range(Sums::quick).radius() <= y.radius() * (1 + 1e-6));
      CHECK(y.radius() <= range(Sums::proven).radius() * (1 + 1e-6));
      CHECK(passes(op, in, y.low + ulp));
      CHECK(passes(op, in, y.high - ulp));
      CHECK(!passes(op, in, y.low - ulp));
      CHECK(!passes(op, in, y.high + ulp));
    }
  }
}

TEST_CASE("a sum of small integers must be exact, until it outgrows the significand") {
  const Numbers ones(1000, 1);
  CHECK(passes("sum", {row(f32, ones)}, 1000));
  CHECK(!passes("sum", {row(f32, ones)}, 1000 + 0x1p-14));
  CHECK(!passes("matmul", factors(f32, ones, ones), 1000 - 0x1p-14));
  CHECK(passes("sum", {row(f32, {0x1p24, 1, 1})}, 0x1p24));
}

Numbers in_tf32(Numbers values, bool truncated) {
  for (double& x : values) {
    const double step = 0x1p13 * format_of(f32).ulp(x);
    x = (truncated ? std::trunc(x / step) : std::rint(x / step)) * step;
  }
  return values;
}

TEST_CASE("among 1000 terms of one sign, a dropped term and TF32 operands fail") {
  const Contract tf32{.matmul_bits = 11};
  int rounded_caught = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    Numbers a = Fill::positive.generate(f32, {1000}, seed).values();
    const Numbers b = Fill::positive.generate(f32, {1000}, ~seed).values();
    const Tensors terms{row(f32, a)};
    const Tensors in = factors(f32, a, b);
    const double truncated = honest_results<float>(in_tf32(a, true), in_tf32(b, true))[0];
    const double rounded = honest_results<float>(in_tf32(a, false), in_tf32(b, false))[0];
    CHECK(!passes("matmul", in, truncated));
    CHECK(passes("matmul", in, truncated, tf32));
    CHECK(passes("matmul", in, rounded, tf32));
    rounded_caught += passes("matmul", in, rounded) ? 0 : 1;
    a.back() = 0;
    CHECK(!passes("sum", terms, honest_results<float>(a, Numbers(1000, 1))[0]));
    CHECK(!passes("matmul", in, honest_results<float>(a, b)[0]));
  }
  // Errors of rounded operands partly cancel, so only some elements of a product show them.
  CHECK(rounded_caught >= 4);
}

}  // namespace
}  // namespace opdiff
