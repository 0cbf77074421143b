// Large graphs: blocks, tiles, the sums that are simulated, and the cores.

#include <sched.h>

#include <numeric>

#include "graph/blocks.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "judge/examination.hpp"
#include "oracle/factor.hpp"
#include "oracle/schedule.hpp"
#include "platform/own_work.hpp"
#include "tests/core/support.hpp"

namespace opdiff {
namespace {

Tensors normal_inputs(const Graph& graph) {
  Tensors in;
  for (ValueId id = 0; id < graph.inputs().size() && !graph.inputs()[id].constant; ++id)
    in.push_back(Fill::normal.generate(graph.type(id).dtype, graph.type(id).shape, id + 1));
  return in;
}

Graph graph_of_op(std::string_view op, const std::vector<Shape>& shapes, const Attributes& a = {},
                  DType dtype = f32) {
  Values in;
  for (const Shape& shape : shapes) in.push_back(input("x", dtype, shape));
  return {in, call_all(op, in, a)};
}

bool are_alike(const Range& a, const Range& b) {
  const auto is_near = [](double x, double y) {
    return identical(x + 0.0, y + 0.0) || std::abs(x - y) <= 1e-9 * std::abs(x);
  };
  return is_near(a.value, b.value) && is_near(a.low, b.low) && is_near(a.high, b.high) &&
         a.may_be_nan == b.may_be_nan;
}

Tensor right_output(const Graph& graph, const Tensors& in,
                    const std::function<double(double, std::size_t)>& change) {
  const Ranges y = evaluate(graph, in, {.grade = Grade::strict}, Sums::quick)[0];
  Numbers values(y.elements.planes().value, y.elements.planes().value + y.elements.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = change(values[i], i);
  return {y.dtype, y.shape, values};
}

TEST_CASE("blocks cover each element once, and have the ranges of the whole") {
  const Value x = input("x", f32, {4, 12, 6});
  const Value w = input("w", f32, {6, 6});
  const std::vector<Graph> graphs{
      graph_of_op("attention", {{2, 3, 21, 4}, {2, 1, 21, 4}, {2, 1, 21, 3}}, {{"causal", 1}}),
      with_gradients(graph_of_op("attention", {{6, 9, 4}, {6, 9, 4}, {6, 9, 4}}), {0, 1, 2}),
      graph_of_op("conv2d", {{2, 4, 9, 7}, {6, 2, 3, 3}},
                  {{"groups", 2}, {"padding", Shape{1, 1, 1, 1}}}),
      graph_of_op("matmul", {{5, 3}, {3, 1100}}),
      graph_of_op("layer_norm", {{7, 5, 9}, {9}, {9}}),
      graph_of_op("cumsum", {{9, 11, 3}}, {{"axis", 1}}),
      graph_of_op("argmax", {{19, 110}}, {{"axis", 1}}),
      with_gradients(graph_of_op("max_pool", {{3, 2, 6, 6}}, {{"kernel", Shape{2, 2}}}), {0}),
      Graph({x, w}, {transpose(reshape(softmax(matmul(x, w), -1), {8, 6, 6}), {1, 0, 2})})};
  for (const Graph& graph : graphs) {
    CAPTURE(graph.nodes().back().name());
    const Tensors in = normal_inputs(graph);
    const std::vector<Ranges> whole = evaluate(graph, in, {}, Sums::proven);
    const Blocks blocks(graph, {}, 32);
    CHECK(blocks.size() > 2);
    std::vector<std::vector<int>> times(whole.size());
    int unlike = 0;
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      const GraphBlock block = blocks[b];
      const std::vector<Ranges> parts = evaluate(block.graph, block.share_of(in), {}, Sums::proven);
      for (std::size_t o = 0; o < whole.size(); ++o) {
        times[o].resize(whole[o].elements.size());
        const Position position{block.origins[graph.outputs()[o]], whole[o].shape};
        std::size_t next = 0;
        for_each_position(position.layout_of(parts[o].shape), [&](std::int64_t i) {
          ++times[o][i];
          unlike += are_alike(parts[o].elements[next++], whole[o].elements[i]) ? 0 : 1;
        });
      }
    }
    CHECK(unlike == 0);
    for (const std::vector<int>& counts : times)
      CHECK(std::ranges::count(counts, 1) == std::ssize(counts));
  }
}

TEST_CASE("a graph is not cut along an axis whose elements depend on each other") {
  const Value x = input("x", f32, {8, 8});
  for (const auto& [y, axes] : {std::pair{exp(x), Shape{0, 1}},
                                {softmax(x, 0), {1}},
                                {call("cumsum", {x}, {{"axis", 1}}), {0}},
                                {matmul(x, x), {}},
                                {x + transpose(x, {1, 0}), {}},
                                {x - sum(x, {0, 1}), {}}}) {
    const Graph graph({x}, {y});
    Shape found;
    for (const GraphCut& cut : GraphCut::all_of(graph))
      found.push_back(cut.axis_of(graph.outputs()[0]));
    CHECK(found == axes);
  }
}

TEST_CASE("the scores of 32 heads of 4,096 queries exist only a few rows at a time") {
  const Shape heads{1, 32, 4096, 128};
  const Blocks blocks(graph_of_op("attention", {heads, heads, heads}, {{"causal", 1}}, bf16));
  CHECK(footprint_of(blocks[blocks.size() - 1].graph).largest <= Blocks::usual_elements);
  CHECK(blocks.most_elements() < 1e7);
}

TEST_CASE("inside a graph that cannot be cut, attention is tiled, and judged as sharply",
          "[large]") {
  const Value x = input("x", f32, {2, 768, 2});
  const Value y = call("attention", {x * 0.5, x, x}, {{"causal", 1}});
  const Graph graph({x}, {y - mean(y, {0, 1, 2})});
  REQUIRE(Blocks(graph).size() == 1);
  const Contract contract;
  const Plan plan(graph, 1, {&contract});
  const Schedule schedule(plan, Schedule::Aim::memory);
  for (const Plan::Step& step : plan.steps) {
    if (element_count(plan.slots[step.output].type->shape) < 2L * 768 * 768) continue;
    CHECK(!schedule.is_kept[step.output]);
    CHECK(std::ranges::count(schedule.phases[0].tiled, &step) == 1);
  }

  const Tensors in = normal_inputs(graph);
  Numbers want;
  const Numbers v = in[0].values();
  for (std::size_t i = 0; i < v.size(); i += 2) {
    std::array<double, 3> sums{};
    for (std::size_t j = i - (i % (2L * 768)); j <= i; j += 2) {
      const double weight = std::exp(((v[i] * v[j]) + (v[i + 1] * v[j + 1])) * std::sqrt(0.125));
      sums = {sums[0] + weight, sums[1] + (weight * v[j]), sums[2] + (weight * v[j + 1])};
    }
    want.insert(want.end(), {sums[1] / sums[0], sums[2] / sums[0]});
  }
  const double centre = std::reduce(want.begin(), want.end()) / static_cast<double>(want.size());
  for (double& value : want) value -= centre;
  const Verdict right = judged(graph, in, {Tensor(f32, x.shape(), want)});
  CHECK((!right.fault && right.conclusive()));
  CHECK(right.powers[0].resolution < 1e-5);
  want.back() += 1e-3;
  CHECK(judged(graph, in, {Tensor(f32, x.shape(), want)}).fault);
}

TEST_CASE("a sum that is marked is simulated as if all were, and the others are not") {
  const Value a = input("a", f32, {5, 300});
  const Value b = input("b", f32, {300, 21});
  const Graph graph({a, b}, {transpose(matmul(a, b) + sum(a, {1}, keep_dims), {1, 0})});
  const Tensors in{Tensor(f32, a.shape(), Numbers(1500, 0.1)),
                   Fill::positive.generate(f32, b.shape(), 1)};
  const Elements quick = evaluate(graph, in, {}, Sums::quick)[0].elements;
  const Elements all = evaluate(graph, in, {}, Sums::simulated)[0].elements;
  Marks marks(quick.size());
  marks[37] = 1;
  double narrower = quick[37].radius();
  for (const Sums sums : {Sums::in_order, Sums::in_lanes, Sums::simulated}) {
    const Elements some = evaluate_marked(graph, in, {}, {marks}, sums, Sums::quick)[0].elements;
    CHECK(some[37].radius() > quick[37].radius());
    CHECK(some[37].radius() >= narrower * (1 - 1e-3));
    CHECK(some[37].radius() <= all[37].radius() * (1 + 1e-3));
    CHECK(some[38].radius() < all[38].radius());
    narrower = some[37].radius();
  }
  CHECK(std::abs((narrower / all[37].radius()) - 1) < 1e-6);
}

TEST_CASE("a product's sums drift in vector code as they do one by one") {
  const Tensors in{Tensor(f32, {1, 4096}, Numbers(4096, 0.1)),
                   Fill::ones.generate(f32, {4096, 3}, 0)};
  const auto radius = [&](Sums sums) {
    return evaluate(node_graph("matmul", in), in, {}, sums)[0].elements[2].radius();
  };
  CHECK(radius(Sums::simulated) > 2 * radius(Sums::quick));
  CHECK(std::abs((radius(Sums::in_lanes) / radius(Sums::simulated)) - 1) < 1e-3);
}

TEST_CASE("a product with special values has the ranges of its sums, term by term") {
  for (const Fill* fill : {&Fill::masked, &Fill::special, &Fill::rare_special}) {
    for (const Contract& contract : {Contract{}, Contract{.propagates_nan = false}}) {
      const Tensors in{fill->generate(f32, {24, 9}, 1), fill->generate(f32, {9, 16}, 2),
                       Fill::small_integers.generate(f32, {9, 16}, 3)};
      const Values x = inputs_like(in);
      // The difference is near zero, where a range may have both signs.
      for (const Value& right : {x[1], x[2], (x[2] * 1.1) - (x[2] * 1.1)}) {
        const Contract strict = at_grade(contract, Grade::strict);
        const auto y =
            evaluate(Graph(x, {matmul(x[0], right), x[0], right}), in, strict, Sums::quick);
        Encounters met;
        const Summation summation({&strict, &met}, f32);
        const auto read = [&](const Range& r) { return summation.arithmetic().read(r); };
        int unlike = 0;
        for (std::size_t i = 0; i < y[0].elements.size(); ++i) {
          std::vector<Range> terms;
          for (std::size_t k = 0; k < 9; ++k) {
            terms.push_back(term_of(read(y[1].elements[(i / 16 * 9) + k]),
                                    read(y[2].elements[(k * 16) + (i % 16)])));
          }
          const Range want = summation(std::span<const Range>(terms));
          unlike += std::isfinite(want.value) || are_alike(y[0].elements[i], want) ? 0 : 1;
        }
        CAPTURE(fill->name(), contract.propagates_nan);
        CHECK(unlike == 0);
      }
    }
  }
}

TEST_CASE("a large product of sorted rows passes, and one wrong element in it is named",
          "[large]") {
  constexpr std::int64_t side = 768;
  constexpr std::int64_t k = 512;
  Numbers a = Fill::normal.generate(f32, {k}, 1).values();
  std::ranges::sort(a);
  const Numbers b = Fill::positive.generate(f32, {k, side}, 2).values();
  Numbers first_row;
  for (std::int64_t j = 0; j < side; ++j) {
    float sum = 0;
    for (std::int64_t t = 0; t < k; ++t) sum += static_cast<float>(a[t] * b[(t * side) + j]);
    first_row.push_back(sum);
  }
  Numbers left;
  Numbers c;
  for (std::int64_t i = 0; i < side; ++i) {
    left.insert(left.end(), a.begin(), a.end());
    c.insert(c.end(), first_row.begin(), first_row.end());
  }
  const Tensors in{Tensor(f32, {side, k}, left), Tensor(f32, {k, side}, b)};
  const Graph graph = node_graph("matmul", in);
  const Elements quick = evaluate(graph, in, {}, Sums::quick)[0].elements;
  REQUIRE(
      std::ranges::any_of(axis_range(0, side), [&](auto j) { return !quick[j].accepts(c[j]); }));
  CHECK(!judged(graph, in, {Tensor(f32, {side, side}, c)}).fault);

  c[(700 * side) + 600] += 0.02;
  const Verdict wrong = judged(graph, in, {Tensor(f32, {side, side}, c)});
  REQUIRE(wrong.fault);
  CHECK_THAT(wrong.fault->message,
             ContainsSubstring("1 of 589824 elements") && ContainsSubstring("[700, 600]"));
}

TEST_CASE("errors that are too large only in all the blocks together fail, on any number of cores",
          "[large]") {
  const Value x = input("x", f32, {8, 128, 2048});
  Value chain = max(abs(x), {2}) + 100;
  for (int step = 0; step < 60; ++step) chain = chain * 1.001;
  const Graph graph({x}, {chain - 106});
  const Tensors in = normal_inputs(graph);
  const Blocks blocks(graph);
  REQUIRE(blocks.size() == 8);
  const Contract strict{.grade = Grade::strict};
  Encounters met;
  const Spread spread =
      simulate(graph, in, graph.outputs(), strict, Noise::all, met, Jumps::open)[0];
  const auto with_errors = [&](double sigmas) {
    return right_output(graph, in, [&](double y, std::size_t i) {
      return y + (((random_bits(1, i) & 1) != 0 ? sigmas : -sigmas) / spread.weight[i]);
    });
  };
  CHECK(!judged(graph, in, {with_errors(0.5)}, strict).fault);

  const Tensors got{with_errors(1.15 * spread.moments.size_of_errors(1).limit)};
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    const GraphBlock block = blocks[b];
    const Tensors share{block.share_of(got[0], graph.outputs()[0])};
    CHECK(!judged(block.graph, block.share_of(in), share, strict).fault);
  }
  const Verdict on_all = judged(graph, in, got, strict);
  REQUIRE(on_all.fault);
  CHECK_THAT(on_all.fault->message, ContainsSubstring("but not the whole"));

  const KnownIssue issue{.name = "coarse", .allowances = {{.op = "sub", .absolute = 1e-3}}};
  const Verdict excused = judge({graph, in, got}, strict, {&issue});
  CHECK((!excused.fault && excused.needed.contains("coarse")));

  cpu_set_t all;
  cpu_set_t one{};
  sched_getaffinity(0, sizeof all, &all);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  const Verdict on_one = judged(graph, in, got, strict);
  sched_setaffinity(0, sizeof all, &all);
  CHECK((on_one.fault && on_one.fault->message == on_all.fault->message));
  CHECK(on_one.worst_ratio == on_all.worst_ratio);
}

/// Its first `constant_rows` are all `number`.
Tensor normal_rows(const Shape& shape, std::int64_t constant_rows, double mean = 0,
                   double number = 1000.1) {
  Numbers values = Fill::gaussian(mean, 1).generate(f32, shape, 1).values();
  std::fill_n(values.begin(), constant_rows * shape.back(), number);
  return {f32, shape, values};
}

TEST_CASE("rows that are all noise do not hide a fault in the rest of their block", "[large]") {
  const Value x = input("x", f32, {16384, 64});
  const Value w = constant(Fill::gaussian(0, 0.125).generate(f32, {64, 64}, 2));
  const Value ones = constant(Fill::ones.generate(f32, {64}, 0));
  const Graph graph({x}, {matmul(tanh(matmul(call("layer_norm", {x, ones, ones * 0.0}), w)), w)});
  // With the first number their noise is unknown, and with the second it is larger than they are.
  for (const double number : {1000.1, 1.1}) {
    CAPTURE(number);
    const Tensors in{normal_rows(x.shape(), 512, 0, number)};
    const auto with_factor = [&](double factor) {
      return judged(graph, in, {right_output(graph, in, [&](double y, std::size_t i) {
                      return i / 64 >= 1000 && i / 64 < 2000 ? y * factor : y;
                    })});
    };
    CHECK(!with_factor(1).fault);
    CHECK(with_factor(1.0002).fault);
    const Verdict slight = with_factor(1.00002);
    REQUIRE(slight.fault);
    CHECK_THAT(slight.fault->message, ContainsSubstring("by the noise test"));
  }
}

TEST_CASE("an error as large as the resolution of a large verdict fails", "[large]") {
  const Value x = input("x", f32, {16384, 64});
  const Value w = constant(Fill::normal.generate(f32, {64, 64}, 2));
  const Value ones = constant(Fill::ones.generate(f32, {64}, 0));
  const Graph graph({x}, {matmul(call("layer_norm", {x, ones, ones * 0.0}), w)});
  const Tensors in{normal_rows(x.shape(), 0, 1000)};
  const auto with_factor = [&](double factor) {
    return judged(graph, in, {right_output(graph, in, [&](double y, auto) { return y * factor; })});
  };
  const Verdict right = with_factor(1);
  REQUIRE(!right.fault);
  CHECK(with_factor(1 + (3 * right.powers[0].resolution)).fault);
}

TEST_CASE("a block that cancels to nothing is negligible beside the others", "[large]") {
  const Value x = input("x", f32, {16, 4096, 16});
  const Graph graph({x}, {x - mean(x, {2}, keep_dims)});
  const Tensors in{normal_rows(x.shape(), 4096)};
  const Verdict verdict = judged(graph, in, {right_output(graph, in, [](double y, std::size_t i) {
                                   return i < 4096L * 16 ? 0x1p-14 : y;
                                 })});
  CHECK((!verdict.fault && verdict.conclusive()));
}

TEST_CASE("Winograd's bound sees the whole plane of a large image", "[large]") {
  const Graph graph = graph_of_op("conv2d", {{1, 4, 1026, 258}, {1, 4, 3, 3}});
  // Cut as usual, the first block would see only zeros.
  REQUIRE(Blocks(graph)[0].graph.type(graph.outputs()[0]).shape[2] == 128);
  Tensors in = normal_inputs(graph);
  Numbers image = in[0].values();
  for (std::size_t i = 0; i < image.size(); ++i) image[i] *= i / 258 % 1026 < 131 ? 0 : 1;
  in[0] = {f32, in[0].shape(), image};
  const Tensors got{
      right_output(graph, in, [](double y, std::size_t i) { return i == 127L * 256 ? 1e-7 : y; })};
  CHECK(judged(graph, in, got).fault);
  CHECK(!judged(graph, in, got, {.winograd = true}).fault);
}

TEST_CASE("a judge that is out of memory says how much it needed", "[large]") {
  const Value x = input("x", f32, {1});
  const Value wide = broadcast(x, {1L << 20, 1L << 20});
  const Graph graph({x}, {sum(wide + transpose(wide, {1, 0}), {0, 1})});
  CHECK_THROWS_WITH(judged(graph, {row(f32, {1})}, {Tensor(f32, {}, Numbers{0})}),
                    ContainsSubstring("not the backend: it needed about 100663297 MiB"));
  CHECK(own_work_state().depth == 0);
}

TEST_CASE("a gradient that goes to one operand at every tie passes") {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    const Tensors in{Fill::ones.generate(f32, {1, 68}, 0), Fill::ones.generate(f32, {4, 68}, 0),
                     Fill::normal.generate(f32, {4, 68}, seed)};
    const Tensors out{Fill::zeros.generate(f32, {1, 68}, 0), in[2]};
    CHECK(!judged(node_graph("maximum_grad", in), in, out).fault);
  }
}

}  // namespace
}  // namespace opdiff
