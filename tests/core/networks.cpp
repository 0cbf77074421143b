// Verdicts on the kernels of language and vision models: what they are free to do, and what not.

#include "graph/cuts.hpp"
#include "io/function.hpp"
#include "support.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

Cause cause_of(const Graph& graph, const Tensors& in, const Tensors& out,
               const Contract& contract = {}) {
  const Verdict verdict = judged(graph, in, out, contract);
  CHECK((verdict.fault || verdict.conclusive()));
  return verdict.fault ? verdict.fault->cause : Cause::none;
}

Tensor right_tensor(const Graph& graph, const Tensors& in, double factor = 1) {
  const Ranges y = evaluate(graph, in, {}, Sums::quick)[0];
  Numbers values = right_values(y);
  for (double& value : values) value *= factor;
  return {y.dtype, y.shape, values};
}

TEST_CASE("4-bit elements are packed with the first in the low half of a byte") {
  const auto bytes = [](const Tensor& x) {
    std::vector<int> all;
    for (const std::byte byte : to_buffer(x)) all.push_back(static_cast<int>(byte));
    return all;
  };
  CHECK(bytes(row(i4, {1, -2, -8})) == std::vector{0xe1, 0x08});
  CHECK(bytes(row(u4, {15, 3})) == std::vector{0x3f});
  CHECK(bytes(row(e2m1, {0.5, -6, 1.5, 3})) == std::vector{0xf1, 0x53});
  CHECK(bytes(row(e8m0, {1, 0x1p-127, 0x1p127, not_a_number})) == std::vector{127, 0, 254, 255});
  const Tensor x = Fill::whole_range.generate(i4, {3, 5}, 1);
  CHECK(from_buffer(i4, {3, 5}, to_buffer(x)).values() == x.values());
  CHECK_THROWS_WITH(from_buffer(i4, {17}, to_buffer(x)), "i4[17] takes 9 bytes, and 8 were given");
}

TEST_CASE("a cast to e2m1 rounds ties to even and saturates, and one to e8m0 rounds them up") {
  const Tensors in{row(f32, {0.25, 0.75, 2.5, 3.5, 5, 100, -infinity})};
  const Graph graph = node_graph("cast", in, {{"dtype", "e2m1"}});
  CHECK(cause_of(graph, in, {row(e2m1, {0, 1, 2, 4, 4, 6, -6})}) == Cause::none);
  CHECK(cause_of(graph, in, {row(e2m1, {0, 1, 3, 4, 4, 6, -6})}) != Cause::none);
  CHECK(cause_of(graph, in, {row(e2m1, {0, 1, 2, 4, 4, 4, -6})}) != Cause::none);
  CHECK(row(e8m0, {1.49, 1.5, 3, 0.74}).values() == Numbers{1, 2, 4, 0.5});
}

TEST_CASE("tied elements may be sorted in any order, but each index is right and comes once") {
  const Tensors in{row(f32, {2, 7, 2, 1, 2})};
  const auto sorted = [&](const Numbers& places, const Attributes& a = {}) {
    return cause_of(node_graph("sort", in, a), in, {row(f32, {1, 2, 2, 2, 7}), row(i64, places)});
  };
  CHECK(sorted({3, 0, 2, 4, 1}) == Cause::none);
  CHECK(sorted({3, 4, 0, 2, 1}) == Cause::none);
  CHECK(sorted({3, 4, 0, 2, 1}, {{"stable", 1}}) == Cause::beyond_bound);
  CHECK(sorted({3, 0, 0, 4, 1}) == Cause::wrong_indices);
  const auto top = [&](const Numbers& places) {
    const Values x = inputs_like(in);
    return cause_of(Graph(x, {call_all("topk", x, {{"k", 2}})[1]}), in, {row(i64, places)});
  };
  CHECK(top({1, 4}) == Cause::none);
  CHECK(top({1, 3}) == Cause::wrong_indices);
  CHECK(top({4, 1}) == Cause::beyond_bound);
}

TEST_CASE("topk of computed scores may swap those that rounding cannot tell apart, and no others") {
  const Tensors in{row(f32, {1, 1 + 0x1p-23, 0, 0.999})};
  const Values x = inputs_like(in);
  const Graph graph(x, {call_all("topk", {softmax(x[0], 0)}, {{"k", 2}})[1]});
  CHECK(cause_of(graph, in, {row(i64, {1, 0})}) == Cause::none);
  CHECK(cause_of(graph, in, {row(i64, {0, 1})}) == Cause::none);
  CHECK(cause_of(graph, in, {row(i64, {1, 3})}) != Cause::none);
}

TEST_CASE("a pool may name any tied maximum of a window, and nothing between them") {
  const Tensors in{Tensor(f32, {1, 1, 3}, Numbers{5, 1, 5})};
  const Graph graph = node_graph("max_pool_with_indices", in, {{"kernel", Shape{3}}});
  const auto named = [&](double place) {
    return cause_of(graph, in,
                    {Tensor(f32, {1, 1, 1}, Numbers{5}), Tensor(i64, {1, 1, 1}, Numbers{place})});
  };
  CHECK(named(0) == Cause::none);
  CHECK(named(2) == Cause::none);
  CHECK(named(1) == Cause::wrong_indices);
  const Tensors long_row{Fill::normal.generate(f32, {1, 1, 64}, 1)};
  CHECK(GraphCut::all_of(node_graph("max_pool_with_indices", long_row, {{"kernel", Shape{2}}}))
            .empty());
}

TEST_CASE("a NaN in a masked value may be skipped, and one past a cache's length must be") {
  const auto column = [](const Numbers& values) {
    return Tensor(f32, {1, std::ssize(values), 1}, values);
  };
  Tensors in{column({1, 1}), column({0, 0}), column({3, not_a_number})};
  const Graph causal = node_graph("attention", in, {{"causal", 1}});
  CHECK(cause_of(causal, in, {column({3, not_a_number})}) == Cause::none);
  CHECK(!judged(causal, in, {column({not_a_number, not_a_number})}).fault);
  CHECK(cause_of(causal, in, {column({4, not_a_number})}) != Cause::none);
  CHECK(cause_of(causal, in, {column({3, 1.5})}) == Cause::wrong_special_value);
  in.push_back(row(i32, {1}));
  CHECK(cause_of(node_graph("attention", in), in, {column({3, 3})}) == Cause::none);
  CHECK(cause_of(node_graph("attention", in), in, {column({3, not_a_number})}) ==
        Cause::wrong_special_value);
}

TEST_CASE(
    "in each block-scaled format, an error of 1% or the wrong group fails with nothing typed") {
  struct Blocks {
    DType a, b, scale;
    std::int64_t group;
  };
  for (const Blocks f : {Blocks{e4m3, e4m3, f32, 128},
                         {e4m3, e5m2, e8m0, 32},
                         {e2m1, e2m1, e8m0, 32},
                         {e2m1, e2m1, e4m3, 16},
                         {bf16, i4, bf16, 64},
                         {f16, u4, f16, 128}}) {
    CAPTURE(to_string(f.a), to_string(f.b), f.group);
    const Fill codes = Fill::gaussian(0, 3);
    const Fill scales = Fill::uniform(0.1, 2);
    const bool is_weight_only = is_half(f.a);
    Tensors in{codes.generate(f.a, {16, 1024}, 1), codes.generate(f.b, {1024, 32}, 2),
               is_weight_only ? row(f32, {1}) : scales.generate(f.scale, {16, 1024 / f.group}, 3),
               scales.generate(f.scale, {1024 / f.group, 32}, 4)};
    const Attributes a{{"dtype", f.a == f16 ? "f16" : "bf16"}};
    const Graph graph = node_graph("scaled_matmul", in, a);
    CHECK(cause_of(graph, in, {right_tensor(graph, in)}) == Cause::none);
    CHECK(cause_of(graph, in, {right_tensor(graph, in, 1.01)}) == Cause::beyond_bound);
    Tensors other = in;
    other[3] = window_in(in[3], {0, 0}, {512 / f.group, 32});
    CHECK(cause_of(graph, in, {right_tensor(node_graph("scaled_matmul", other, a), other)}) ==
          Cause::beyond_bound);
  }
}

TEST_CASE("a kernel may quantise its activations if the contract or the node says so") {
  const Tensors in{Fill::normal.generate(f32, {8, 512}, 1), Fill::normal.generate(i4, {512, 64}, 2),
                   row(f32, {1}), Fill::positive.generate(f32, {16, 64}, 3)};
  const Graph graph = node_graph("scaled_matmul", in);
  const auto with_levels = [&](double levels, double factor = 1) {
    Numbers x = in[0].values();
    for (std::size_t first = 0; first < x.size(); first += 32) {
      const std::span group = std::span(x).subspan(first, 32);
      const double scale =
          std::abs(std::ranges::max(group, {}, [](double v) { return std::abs(v); })) / levels;
      for (double& value : group) value = std::round(value / scale) * format_of(f16).round(scale);
    }
    Tensors quantised = in;
    quantised[0] = Tensor(f32, in[0].shape(), x);
    return Tensors{right_tensor(graph, quantised, factor)};
  };
  const Contract q8{.activations = {{i8, 32}}};
  CHECK(cause_of(graph, in, with_levels(127)) == Cause::beyond_bound);
  CHECK(cause_of(graph, in, with_levels(127), q8) == Cause::none);
  CHECK(cause_of(graph, in, with_levels(31), q8) == Cause::beyond_bound);
  CHECK(cause_of(graph, in, with_levels(127, 1.01), q8) == Cause::beyond_bound);
  const Attributes own{{"activations", "i8"}, {"activation_group", 32}};
  CHECK(cause_of(node_graph("scaled_matmul", in, own), in, with_levels(127)) == Cause::none);
}

TEST_CASE("the nearest element is free only where a kernel's coordinate may be rounded") {
  const auto resized = [](const Numbers& x, const Numbers& y) {
    const Tensors in{row(f32, x)};
    const Attributes a{{"size", Shape{std::ssize(y)}}, {"mode", "nearest"}};
    return cause_of(node_graph("resize", in, a), in, {row(f32, y)});
  };
  CHECK(resized({1, 2, 3, 4}, {2, 4}) == Cause::none);
  CHECK(resized({1, 2, 3, 4}, {1, 3}) == Cause::beyond_bound);
  CHECK(resized({1, 2}, {1, 2, 2}) == Cause::none);
  CHECK(resized({1, 2}, {1, 1, 2}) == Cause::none);
  CHECK(resized({1, 2}, {2, 2, 2}) == Cause::beyond_bound);
}

TEST_CASE("an interpolated infinity may be NaN, and a finite result may not") {
  const auto resized = [](const Numbers& y) {
    const Tensors in{row(f32, {HUGE_VAL, 1, 3})};
    return cause_of(node_graph("resize", in, {{"size", Shape{3}}}), in, {row(f32, y)});
  };
  CHECK(resized({HUGE_VAL, 1, 3}) == Cause::none);
  CHECK(resized({NAN, 1, 3}) == Cause::none);
  CHECK(resized({HUGE_VAL, 1, NAN}) != Cause::none);
  CHECK(resized({-HUGE_VAL, 1, 3}) != Cause::none);
}

TEST_CASE("kinks that share a rounding error do not hide it") {
  // The middle result lies on the kinks of three weights, whose slopes times 0, 2 and -2 cancel.
  Numbers x(2049);
  std::fill(x.begin() + 1025, x.end(), -2);
  Numbers y(1367);
  std::fill(y.begin() + 684, y.end(), -2);
  x[1024] = y[683] = 2;
  const Tensors in{row(f32, x)};
  const Graph graph = node_graph("resize", in, {{"size", Shape{std::ssize(y)}}});
  CHECK(cause_of(graph, in, {row(f32, y)}) == Cause::none);
  y[683] = 1.99;
  CHECK(cause_of(graph, in, {row(f32, y)}) == Cause::beyond_bound);
}

TEST_CASE("equal values round alike, however uncertain they were before") {
  // Logits this large may each be off by more than a step of bf16, but their softmax sums to 1.
  const Tensors in{Tensor(bf16, {16, 9}, Numbers(144, -59904))};
  const Values x = inputs_like(in);
  const Graph graph(x, {sum(cast(softmax(x[0], 1), f32), {1})});
  const double total = 9 * format_of(bf16).round(1.0 / 9);
  CHECK(cause_of(graph, in, {row(f32, Numbers(16, total))}) == Cause::none);
  CHECK(cause_of(graph, in, {row(f32, Numbers(16, 1.05))}) == Cause::beyond_bound);
}

TEST_CASE("a function leaves room for another formula, and takes only its own operands") {
  const Tensors in{Fill::uniform(-3, 3).generate(f32, {4096}, 1)};
  const Values x = inputs_like(in);
  const Graph body(x, {(x[0] * (1.0 / 6)) + 0.5});
  Numbers other;
  for (const double value : in[0].values())
    other.push_back((static_cast<float>(value) + 3) * (1.0F / 6));
  CHECK(cause_of(body, in, {row(f32, other)}) == Cause::beyond_bound);
  CHECK(cause_of(Graph(x, call_function("line", body, x)), in, {row(f32, other)}) == Cause::none);
  CHECK_THROWS_WITH(call_function("line", body, {input("x", f32, {3})}),
                    ContainsSubstring("needs an operand of f32[4096]"));
  CHECK_THROWS_WITH(call("function", x, {{"body", "{"}}), ContainsSubstring("its body: "));
}

TEST_CASE("the ops of networks name what is wrong with their operands") {
  const auto of = [](const Shape& shape, DType dtype = f32) { return input("x", dtype, shape); };
  const auto says = [](const char* words) { return ContainsSubstring(words); };
  CHECK_THROWS_WITH(call("einsum", {of({2, 3})}, {{"equation", "ij,jk"}}), says("for 1 operands"));
  CHECK_THROWS_WITH(call("einsum", {of({2, 3})}, {{"equation", "ijk"}}), says("rank 2"));
  CHECK_THROWS_WITH(call("einsum", {of({2, 3})}, {{"equation", "ij->k"}}),
                    says("'k' must come once"));
  CHECK_THROWS_WITH(call("topk", {of({3})}, {{"k", 4}}), says("between 0 and 3"));
  CHECK_THROWS_WITH(call("dequantize", {of({70}, i4), of({3}), of({})}),
                    says("give the size of a group"));
  CHECK_THROWS_WITH(call("dequantize", {of({70}, i4), of({3}), of({})}, {{"group", Shape{16}}}),
                    says("in groups of 16"));
  CHECK_THROWS_WITH(call("rope", {of({6}), of({4}), of({4})}), says("at most 3"));
  CHECK_THROWS_WITH(call("attention", {of({6, 2, 4}), of({4, 2, 4}), of({4, 2, 4})}),
                    says("do not broadcast"));
  CHECK_THROWS_WITH(call("max_pool", {of({1, 1, 2})},
                         {{"kernel", Shape{2}}, {"dilation", Shape{3}}, {"padding", Shape{1, 1}}}),
                    says("wholly in the padding"));
  CHECK_THROWS_WITH(call("resize", {of({4})}), says("'size' needs a number"));
}

}  // namespace
}  // namespace opdiff
