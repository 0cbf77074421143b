// `runner judge`, as users call it.

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <random>

#include "io/array.hpp"
#include "opdiff/fill.hpp"
#include "tensor/number.hpp"
#include "tests/runner/run.hpp"

namespace opdiff {
namespace {

using Floats = std::vector<float>;

Floats filled(const Fill& fill, std::int64_t count, std::uint64_t seed = 1) {
  const std::vector<double> values = fill.generate(DType::f32, {count}, seed).values();
  return {values.begin(), values.end()};
}

template <class Function>
Floats mapped(Floats x, Function function) {
  std::ranges::transform(x, x.begin(), function);
  return x;
}

float truncated_to_tf32(float x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0xffffe000);
}

/// Of `a`, with rows of `k`, and `b`, with `k` rows. It adds only the first `terms`.
Floats product(const Floats& a, const Floats& b, std::size_t k, std::size_t terms = SIZE_MAX) {
  const std::size_t n = b.size() / k;
  Floats c(a.size() / k * n);
  for (std::size_t i = 0; i < c.size(); ++i) {
    for (std::size_t t = 0; t < std::min(k, terms); ++t)
      c[i] += a[(i / n * k) + t] * b[(t * n) + (i % n)];
  }
  return c;
}

class Bench : public Scratch {
 public:
  void save(const std::string& name, const Shape& shape, const Floats& values,
            DType dtype = DType::f32) const {
    write_npy({dtype, shape, std::vector<double>(values.begin(), values.end())},
              folder / (name + ".npy"));
  }

  void graph(const std::string& inputs, const std::string& nodes,
             const std::string& outputs = R"("y")") const {
    write("g.json",
          fmt::format(R"({{"format": 1, "inputs": [{}], "nodes": [{}], "outputs": [{}]}})", inputs,
                      nodes, outputs));
  }

  /// y = op(x), for a matrix of any size.
  void unary(const std::string& op, const std::string& dtype = "f32") const {
    graph(R"({"name": "x", "shape": ["M", "N"], "dtype": ")" + dtype + "\"}",
          R"({"inputs": "x", "outputs": "y", "op": ")" + op + "\"}");
  }

  /// h = a b, and y = relu(h).
  void layer(const std::string& outputs = R"("y")") {
    graph(R"({"name": "a", "shape": ["M", "K"]}, {"name": "b", "shape": ["K", "N"]})",
          R"({"op": "matmul", "inputs": ["a", "b"], "outputs": "h"},
             {"op": "relu", "inputs": "h", "outputs": "y"})",
          outputs);
    inputs = "--input a=a.npy --input b.npy --allow-partial";
  }

  int judge(const std::string& rest = "--output y=y.npy") {
    return run(fmt::format("runner judge g.json {} {}", inputs, rest));
  }
  bool says(const std::string& words) const { return output.find(words) != std::string::npos; }

  std::string inputs = "--input x=x.npy";
};

TEST_CASE("right outputs exit 0 and a wrong element exits 1, with every report") {
  Bench bench;
  bench.unary("exp");
  const Floats x = filled(Fill::normal, 6);
  Floats y = mapped(x, [](float v) { return std::exp(v); });
  bench.save("x", {2, 3}, x);
  bench.save("y", {2, 3}, y);
  CHECK(bench.judge("--output y=y.npy --json r.json") == 0);
  CHECK(bench.count("external", "pass") == 1);
  CHECK(bench.report()["results"][0]["id"] == "g/f32/2x3/given/dense");
  y[5] *= 1.00001F;
  bench.save("y", {2, 3}, y);
  CHECK(bench.judge("--output y=y.npy --json r.json --junit r.xml --html r.html") == 1);
  CHECK((bench.says("1 of 6 elements") && bench.says("[1, 2]") && !bench.says("consistent")));
  CHECK(bench.report()["results"][0]["worst_ratio"] > 1);
  CHECK(bench.report()["results"][0].contains("maps"));
  CHECK_THAT(bench.read("r.xml"), ContainsSubstring("<failure"));
  CHECK_THAT(bench.read("r.html"), ContainsSubstring("1 of 6 elements"));
  bench.save("x", {0, 3}, {});
  bench.save("y", {0, 3}, {});
  CHECK(bench.judge() == 0);
}

/// The sums of `x` in each of many honest orders.
Floats honest_sums(Floats x) {
  Floats sums;
  for (const std::size_t width : {1, 2, 6, 7, 32, 100, 256}) {
    Floats lanes(width);
    Floats blocks((x.size() / width) + 1);
    for (std::size_t i = 0; i < x.size(); ++i) {
      lanes[i % width] += x[i];
      blocks[i / width] += x[i];
    }
    for (const Floats& parts : {lanes, blocks})
      sums.push_back(std::accumulate(parts.begin(), parts.end(), 0.0F));
  }
  const auto both_ways = [&] {
    sums.push_back(std::accumulate(x.begin(), x.end(), 0.0F));
    sums.push_back(std::accumulate(x.rbegin(), x.rend(), 0.0F));
  };
  both_ways();
  std::ranges::shuffle(x, std::mt19937(1));
  both_ways();
  std::ranges::sort(x);
  both_ways();
  std::ranges::stable_sort(x, {}, [](float v) { return std::abs(v); });
  both_ways();
  return sums;
}

TEST_CASE("hard data raise no alarm in any order of summation, sorted ones too") {
  constexpr std::int64_t k = 3000;
  Floats rows;
  Floats sums;
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    const Floats noise = filled(Fill::normal, k, seed);
    const float c = filled(Fill::positive, 1, seed)[0];
    Floats sorted = noise;
    std::ranges::sort(sorted);
    Floats spike(k, c * 2e-8F);
    spike[(seed - 1) * 900] = 1;
    const auto offset = static_cast<float>(std::pow(10, 2 + seed));
    for (const Floats& row :
         {noise, sorted, spike, Floats(k, c), mapped(noise, [&](float v) { return offset + v; }),
          mapped(noise, [s = c](float) mutable { return (s = -s) + 0.01F; })}) {
      // A range has no gaps, so the two extremes stand for all.
      const auto [least, most] = std::ranges::minmax(honest_sums(row));
      for (const float sum : {least, most}) {
        rows.insert(rows.end(), row.begin(), row.end());
        sums.push_back(sum);
      }
    }
  }
  Bench bench;
  bench.unary("sum");
  bench.save("x", {std::ssize(sums), k}, rows);
  bench.save("y", {std::ssize(sums)}, sums);
  CHECK(bench.judge() == 0);
}

TEST_CASE("among 1000 terms of one sign, TF32 and a dropped term fail, and are told apart") {
  Bench bench;
  bench.layer();
  const Floats a = filled(Fill::positive, 4000);
  const Floats b = filled(Fill::positive, 3000, 2);
  bench.save("a", {4, 1000}, a);
  bench.save("b", {1000, 3}, b);
  bench.save("right", {4, 3}, product(a, b, 1000));
  bench.save("short", {4, 3}, product(a, b, 1000, 999));
  bench.save("tf32", {4, 3},
             product(mapped(a, truncated_to_tf32), mapped(b, truncated_to_tf32), 1000));
  CHECK(bench.judge("--output h=right.npy") == 0);
  CHECK(bench.judge("--output h=short.npy") == 1);
  CHECK(!bench.says("It is consistent"));
  CHECK(bench.judge("--output h=tf32.npy") == 1);
  CHECK(bench.says("It is consistent with TF32 operands"));

  bench.write("c.json", "\xef\xbb\xbf{\"format\": 1,\r\n \"matmul_bits\": 11}\r\n");
  for (const std::string contract : {"tf32", "c.json", "cpu,tf32", "cuda --set cuda.tf32=on"})
    CHECK(bench.judge("--output h=tf32.npy --contract " + contract) == 0);
  for (const std::string contract : {"default", "cpu", "onednn", "opencl", "cuda", "f16-sums"})
    CHECK(bench.judge("--output h=tf32.npy --contract " + contract) == 1);
}

TEST_CASE("a large product fails without all its sums simulated, and one wrong element is found") {
  Bench bench;
  bench.layer();
  constexpr std::int64_t n = 96;
  constexpr std::int64_t k = 512;
  const Floats a = filled(Fill::normal, n * k);
  const Floats b = filled(Fill::normal, n * k, 2);
  bench.save("a", {n, k}, a);
  bench.save("b", {k, n}, b);
  Floats c = product(a, b, k);
  bench.save("h", {n, n}, c);
  CHECK(bench.judge("--output h.npy") == 0);
  c.back() += 0.004F;
  bench.save("h", {n, n}, c);
  CHECK(bench.judge("--output h.npy") == 1);
  CHECK(bench.says("1 of 9216 elements"));
  bench.save("h", {n, n}, product(mapped(a, truncated_to_tf32), mapped(b, truncated_to_tf32), k));
  CHECK(bench.judge("--output h.npy") == 1);
  CHECK((bench.says("probably wrong too") && bench.says("consistent with TF32 operands")));
}

TEST_CASE("sums in f16, and flushed subnormals, are diagnosed and can be allowed") {
  Bench bench;
  bench.unary("sum", "f16");
  const auto half = [](float v) { return static_cast<float>(format_of(DType::f16).round(v)); };
  const Floats x(1000, half(0.1F));
  bench.save("x", {1, 1000}, x, DType::f16);
  bench.save(
      "y", {1},
      {std::accumulate(x.begin(), x.end(), 0.0F, [&](float s, float t) { return half(s + t); })},
      DType::f16);
  CHECK(bench.judge() == 1);
  CHECK(bench.judge("--output y.npy --contract f16-sums") == 0);

  Floats terms;
  Floats sums(32);
  for (std::size_t i = 0; i < 128 * sums.size(); ++i) {
    terms.push_back(half(std::sin(static_cast<float>(i * i))));
    sums[i / 128] = half(sums[i / 128] + terms.back());
  }
  bench.save("x", {32, 128}, terms, DType::f16);
  bench.save("y", {32}, sums, DType::f16);
  CHECK(bench.judge() == 1);
  CHECK(bench.says("consistent with f16 sums"));

  bench.unary("sqrt");
  bench.save("x", {1, 2}, {1e-40F, 4});
  bench.save("y", {1, 2}, {0, 2});
  CHECK(bench.judge() == 0);
  CHECK(bench.judge("--output y.npy --contract cpu") == 1);
  CHECK(bench.says("consistent with subnormals flushed"));
}

TEST_CASE("intermediate values name the first wrong node, and what is left out is said") {
  Bench bench;
  bench.layer(R"("y", "h")");
  bench.save("a", {2, 1}, {1, -1});
  bench.save("b", {1, 1}, {3});
  bench.save("h", {2, 1}, {3, -3});
  bench.save("y", {2, 1}, {3, 0});
  bench.save("bad", {2, 1}, {4, 0});
  CHECK(bench.judge("--output y.npy --output h.npy") == 0);
  CHECK(!bench.says("not judged"));
  CHECK(bench.judge() == 0);
  CHECK(bench.says("not judged: 'h'"));
  CHECK(bench.judge("--output y=bad.npy --output h=bad.npy") == 1);
  CHECK((bench.says("The first wrong node is 'h' (matmul)") && !bench.says("Also wrong")));
  CHECK(bench.judge("--output y=bad.npy --output h.npy") == 1);
  CHECK(bench.says("The first wrong node is 'y' (relu)"));
  CHECK(bench.judge("--output y=bad.npy") == 1);
  CHECK(bench.says("from 'h' (matmul) to 'y' (relu)"));

  bench.save("dy", {2, 1}, {5, 7});
  bench.save("da", {2, 1}, {15, -0.0});
  CHECK(bench.judge("--input y.grad=dy.npy --output a.grad=da.npy") == 0);
  CHECK(bench.judge("--input h.grad=dy.npy --output a.grad=da.npy") == 1);
  CHECK(bench.judge("--output a.grad=da.npy") == 2);
}

TEST_CASE("a variance by cancellation is rejected, where two passes and Welford's are not") {
  constexpr int n = 33;
  Bench bench;
  bench.graph(R"({"name": "x", "shape": [8, 33]}, {"name": "g", "shape": [33]},
                 {"name": "b", "shape": [33]})",
              R"({"op": "layer_norm", "inputs": ["x", "g", "b"], "outputs": "y"})");
  bench.inputs += " --input g.npy --input b.npy";
  bench.save("g", {n}, Floats(n, 1));
  bench.save("b", {n}, Floats(n, 0));
  for (std::uint64_t seed = 1; seed <= 3; ++seed) {
    const Floats x = mapped(filled(Fill::normal, 8L * n, seed), [](float v) { return v + 300; });
    bench.save("x", {8, n}, x);
    for (const std::string method : {"two passes", "Welford", "cancellation"}) {
      Floats y;
      for (auto row = x.begin(); row != x.end(); row += n) {
        float mean = method == "Welford" ? 0 : std::accumulate(row, row + n, 0.0F) / n;
        float squares = 0;
        for (int i = 0; i < n; ++i) {
          const float step = row[i] - mean;
          if (method == "Welford") mean += step / static_cast<float>(i + 1);
          squares += method == "cancellation" ? row[i] * row[i] : step * (row[i] - mean);
        }
        const float variance = (squares / n) - (method == "cancellation" ? mean * mean : 0);
        for (int i = 0; i < n; ++i) y.push_back((row[i] - mean) / std::sqrt(variance + 1e-5F));
      }
      bench.save("y", {8, n}, y);
      CAPTURE(seed, method);
      CHECK(bench.judge() == (method == "cancellation" ? 1 : 0));
    }
  }
}

TEST_CASE("a check that could not have failed exits 3") {
  Bench bench;
  bench.unary("sum");
  bench.save("x", {1, 3}, {1e8, 0.5, -1e8});
  bench.save("y", {1}, {0.5});
  CHECK(bench.judge() == 0);
  bench.save("y", {1}, {0});
  CHECK(bench.judge("--output y.npy --json r.json") == 3);
  CHECK(bench.count("external", "inconclusive") == 1);
  // Only the simulation's bound holds zero here, and zero would have had a simulation.
  Floats x(1000, 1000.5);
  std::fill_n(x.begin(), 500, -1000.5);
  x.push_back(0.5);
  bench.save("x", {1, 1001}, x);
  CHECK(bench.judge() == 3);
}

TEST_CASE("a pass says its grade, its blind share and its resolution") {
  Bench bench;
  bench.graph(R"({"name": "a", "shape": [8, 64], "dtype": "bf16"},
                 {"name": "b", "shape": [64, 8], "dtype": "bf16"},
                 {"name": "c", "shape": [8], "dtype": "bf16"})",
              R"({"op": "gemm", "inputs": ["a", "b", "c"], "outputs": "y"})");
  bench.inputs = "--input a.npy --input b.npy --input c.npy";
  const auto narrow = [](float v) { return static_cast<float>(format_of(DType::bf16).round(v)); };
  const Floats a = mapped(filled(Fill::normal, 512), narrow);
  const Floats b = mapped(filled(Fill::normal, 512, 2), narrow);
  bench.save("a", {8, 64}, a);
  bench.save("b", {64, 8}, b);
  bench.save("c", {8}, Floats(8, -5));
  bench.save("y", {8, 8},
             mapped(product(a, b, 64), [&](float v) { return narrow(narrow(v) - 5); }));
  CHECK(bench.judge("--output y.npy --json r.json") == 0);
  CHECK((bench.says("at the grade 'products'") && bench.says("0% of the elements are blind")));
  const nlohmann::json result = bench.report()["results"][0];
  CHECK((result["grade"] == "products" && result["blind"] == 0));
  CHECK((result["resolution"] > 0 && result["resolution"] < 0.01));
  bench.write("c.json", R"({"format": 1, "grade": "operands"})");
  for (const std::string contract : {"strict", "cpu", "opencl", "c.json", "strict@gemm"})
    CHECK(bench.judge("--output y.npy --contract " + contract) == 1);
}

TEST_CASE("a contract may speak of one op or one node, and a known issue counts") {
  Bench bench;
  bench.graph(R"({"name": "x", "shape": [256]})",
              R"({"op": "tanh", "inputs": "x", "outputs": "h"},
                 {"op": "exp", "inputs": "h", "outputs": "y"})");
  const auto half = [](float v) { return static_cast<float>(format_of(DType::f16).round(v)); };
  const Floats x = filled(Fill::normal, 256);
  bench.save("x", {256}, x);
  bench.save("y", {256}, mapped(x, [&](float v) { return std::exp(half(std::tanh(half(v)))); }));
  bench.write("c.json", R"({"format": 1, "scopes": [{"nodes": ["h"], "rounds_to": "f16"}]})");
  CHECK(bench.judge() == 1);
  for (const std::string contract : {"f16-rounding@tanh", "f16-rounding@h", "c.json"})
    CHECK(bench.judge("--output y.npy --contract " + contract) == 0);
  CHECK(bench.judge("--output y.npy --contract f16-rounding@sin") == 1);
  CHECK(bench.judge("--output y.npy --contract f16-rounding@nowhere") == 2);

  bench.write("k.json", R"({"format": 1, "backend": "mine", "issues": [
      {"name": "table", "reason": "It reads a table.", "ops": ["tanh"], "absolute": 6e-4}]})");
  CHECK(bench.judge("--output y.npy --known k.json --json r.json") == 0);
  CHECK(bench.count("external", "known") == 1);
  bench.save("y", {256}, mapped(x, [&](float v) { return 1.01F * std::exp(std::tanh(v)); }));
  CHECK(bench.judge("--output y.npy --known k.json") == 1);
  CHECK(bench.judge("--output y.npy --contract f16-rounding@h") == 1);
}

TEST_CASE("no bits of an output are taken for the poison of a run") {
  Bench bench;
  bench.unary("abs", "bf16");
  const std::vector<std::byte> bits{std::byte{0xeb}, std::byte{0x7f}};
  write_npy({DType::bf16, Layout::dense({1, 1}), bits}, bench.folder / "x.npy");
  CHECK(bench.judge("--output y=x.npy") == 0);
  bench.unary("neg", "i8");
  bench.save("x", {1, 1}, {0x6b}, DType::i8);
  CHECK(bench.judge("--output y=x.npy") == 1);
  CHECK(!bench.says("never written"));
  bench.unary("abs", "i64");
  bench.save("x", {1, 1}, {0x1p60}, DType::i64);
  CHECK(bench.judge("--output y=x.npy") == 2);
}

TEST_CASE("bad usage and bad files exit 2, with the name and the cause") {
  Bench bench;
  bench.layer();
  bench.save("a", {1, 2}, {1, 2});
  bench.save("b", {2, 1}, {1, 2});
  bench.save("y", {1, 1}, {5});
  bench.save("double", {1, 1}, {5}, DType::f64);
  bench.write("empty.npy", "");
  bench.write("lfs.npz", "version https://git-lfs.github.com/spec/v1\n");
  bench.write("new.json", R"({"format": 2})");
  bench.write("typo.json", R"({"format": 1, "ulps_f32": {"ex": 1}})");
  for (const auto& [rest, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "no output to judge"},
           {"--output z=y.npy", "y.npy: unknown output 'z'"},
           {"--output y.npy --input c=a.npy", "a.npy: unknown input 'c'"},
           {"--output y.npy --output y.npy", "given twice"},
           {"--output y=a.npy", "a.npy: its shape is 1x2"},
           {"--output y=double.npy", "double.npy: it holds f64"},
           {"--output y=empty.npy", "empty.npy: it is empty"},
           {"--output y=lfs.npz", "lfs.npz: it is a Git LFS pointer"},
           {"--output y=none.npy", "none.npy: No such file"},
           {"--output y.npy --dim K=3", "a.npy: its shape is 1x2"},
           {"--output y.npy --json y.npy", "would overwrite"},
           {"--output y.npy --contract tf23", "the nearest is 'tf32'"},
           {"--output y.npy --contract new.json", "new.json: format: version 2"},
           {"--output y.npy --contract typo.json", "the nearest is 'exp'"},
           {"--output y.npy --contract cuda --set cuda.tf32=yes", "is one of"},
           {"--output y.npy --set cuda.tf32=on", "no effect"}}) {
    CHECK(bench.judge(rest) == 2);
    CHECK_THAT(bench.output, ContainsSubstring(cause));
  }
  bench.inputs = "--input a.npy";
  CHECK(bench.judge() == 2);
  CHECK(bench.says("g.json: there are no values for its input 'b'"));
  CHECK(bench.judge("--input b=a.npy --output y.npy") == 2);
  CHECK(bench.says("the graph's 'b' is f32[2x2]"));
}

}  // namespace
}  // namespace opdiff
