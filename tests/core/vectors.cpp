// The vector code gives the same bits on each instruction set, and by each of its ways.

#include <hwy/targets.h>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "judge/comparison.hpp"
#include "sweep/measure.hpp"
#include "tensor/random.hpp"
#include "tests/core/support.hpp"

namespace opdiff {
namespace {

bool same(const Range& a, const Range& b) {
  return identical(a.value, b.value) && identical(a.low, b.low) && identical(a.high, b.high) &&
         a.may_be_nan == b.may_be_nan && a.free_sign == b.free_sign;
}

/// What `work` gives on each instruction set of this machine, the best first.
template <class Work>
auto on_each_target(Work work) {
  std::vector<decltype(work())> results;
  for (std::int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    const std::int64_t target = left & -left;
    if (!results.empty() && target != HWY_AVX2 && target != HWY_SSE2) continue;
    hwy::SetSupportedTargetsForTest(left);
    hwy::GetChosenTarget().Update(left);
    results.push_back(work());
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  return results;
}

const std::vector<const Fill*> fills{&Fill::normal,      &Fill::wide,    &Fill::small_integers,
                                     &Fill::whole_range, &Fill::special, &Fill::near_one};

std::vector<std::string> elementwise_ops() {
  std::vector<std::string> names;
  for (const auto& [name, op] : all_ops()) {
    const bool plain = op.operands.size() <= 2 && op.operands.back() != "mask" &&
                       !op.operands.back().ends_with("...");
    if (op.kind == Op::Kind::elementwise && plain && takes_floats(op)) names.push_back(name);
  }
  return names;
}

/// `op` of exact operands, and of operands that have been through a rounding.
Graph exact_and_not(const std::string& op, const Tensors& operands) {
  const Values in = inputs_like(operands);
  Values rounded;
  for (const Value& x : in) rounded.push_back(x * 1.25);
  return {in, {call(op, in), call(op, rounded)}};
}

TEST_CASE("ranges and verdicts do not depend on the instruction set") {
  std::vector<std::string> ops = elementwise_ops();
  ops.insert(ops.end(), {"softmax", "log_softmax_grad", "matmul", "sum", "max", "mean", "cumsum"});
  for (const std::string& op : ops) {
    for (const DType dtype : {f32, f64, f16}) {
      for (const Fill* fill : fills) {
        const auto results = on_each_target([&] {
          Tensors in;
          const Shape shape = op == "matmul" ? Shape{37, 37} : Shape{3, 43};
          for (std::size_t i = 0; i < find_op(op).operands.size(); ++i)
            in.push_back(fill->generate(dtype, shape, i));
          Graph graph = exact_and_not(op, in);
          if (find_op(op).kind == Op::Kind::reduction) {
            const Values x = inputs_like(in);
            graph = {
                x,
                {call(op, x, {{"axes", Shape{0}}}), call(op, {x[0] * 1.25}, {{"axes", Shape{1}}})}};
          }
          const std::vector<Ranges> ranges = evaluate(graph, in, {}, Sums::quick);
          Tensors got;
          for (const Ranges& y : ranges) {
            Numbers values = right_values(y);
            for (std::size_t i = 0; i < values.size(); ++i)
              values[i] *= 1 + (static_cast<double>(i % 7) * format_of(dtype).unit_roundoff);
            got.emplace_back(y.dtype, y.shape, values);
          }
          const Verdict verdict = compare({graph, in, got}, ranges, "");
          return std::tuple(ranges, verdict.worst_ratio, verdict.outputs[0].rejected,
                            verdict.outputs[1].rejected);
        });
        CAPTURE(op, to_string(dtype), fill->name());
        for (const auto& [ranges, ratio, first, second] : results) {
          for (std::size_t i = 0; i < ranges.size(); ++i)
            REQUIRE(
                std::ranges::equal(ranges[i].elements, std::get<0>(results[0])[i].elements, same));
          REQUIRE(std::tie(ratio, first, second) == std::tie(std::get<1>(results[0]),
                                                             std::get<2>(results[0]),
                                                             std::get<3>(results[0])));
        }
      }
    }
  }
}

TEST_CASE("the short way for usual operands gives the ranges of the general one") {
  for (const std::string& op : elementwise_ops()) {
    for (const DType dtype : {f32, f64, bf16}) {
      for (const Fill* fill : {&Fill::normal, &Fill::wide, &Fill::whole_range}) {
        Tensors alone;
        Tensors mixed;
        for (std::size_t i = 0; i < find_op(op).operands.size(); ++i) {
          alone.push_back(fill->generate(dtype, {160}, i));
          // A NaN in each vector sends all of it the general way.
          Numbers values;
          for (const double x : alone[i].values()) values.insert(values.end(), {x, not_a_number});
          mixed.push_back(row(dtype, values));
        }
        const auto quick = evaluate(exact_and_not(op, alone), alone, {}, Sums::quick);
        const auto general = evaluate(exact_and_not(op, mixed), mixed, {}, Sums::quick);
        int differing = 0;
        for (std::size_t i = 0; i < 320; ++i)
          differing +=
              same(quick[i % 2].elements[i / 2], general[i % 2].elements[i / 2 * 2]) ? 0 : 1;
        CAPTURE(op, to_string(dtype), fill->name());
        CHECK(differing == 0);
      }
    }
  }
}

TEST_CASE("a large graph, which is evaluated in tiles, gets the ranges of its nodes one by one") {
  const Shape shape{131, 259};
  for (const Fill* fill : {&Fill::normal, &Fill::rare_special}) {
    const Tensors in{fill->generate(f32, shape, 1), fill->generate(f32, {259}, 2),
                     fill->generate(f32, {131, 1}, 3)};
    const Values x = inputs_like(in);
    const Value centred = x[0] - max(x[0], {1}, true);
    const Value y = (exp(centred) * x[1]) + x[2];
    const Value z = y / sum(y, {0});
    const Graph graph(x, {z, sum(z, {1}), centred, reshape(z, {131, 7, 37}), transpose(y, {1, 0})});
    std::vector<Ranges> values;
    for (const Tensor& tensor : in) values.push_back(exactly(tensor));
    // Under a leading axis of size 1, nothing is cut.
    for (const Node& node : graph.nodes()) {
      std::vector<Ranges> operands = picked(values, node.inputs);
      Graph one = graph_of(graph, node);
      if (node.op->kind == Op::Kind::elementwise) {
        Values sources;
        for (Ranges& operand : operands) {
          operand.shape.insert(operand.shape.begin(), 3 - operand.shape.size(), 1);
          sources.push_back(input("x", f32, operand.shape));
        }
        one = {sources, same_node(node, sources)};
      }
      values.push_back(evaluate(one, operands, {}, Sums::quick)[0]);
      values.back().shape = graph.type(node.outputs[0]).shape;
    }
    const std::vector<Ranges> tiled = evaluate(graph, in, {}, Sums::quick);
    std::vector<std::vector<Range>> streamed(tiled.size());
    int parts = 0;
    evaluate_in_parts(graph, in, {},
                      [&](std::size_t output, std::size_t first, const Elements& part) {
                        CHECK(first == streamed[output].size());
                        for (const Range range : part) streamed[output].push_back(range);
                        ++parts;
                      });
    CHECK(parts > 20);
    for (std::size_t i = 0; i < tiled.size(); ++i) {
      CHECK(std::ranges::equal(tiled[i].elements, values[graph.outputs()[i]].elements, same));
      CHECK(std::ranges::equal(tiled[i].elements, streamed[i], same));
    }
  }
}

TEST_CASE("the vector passes reject just what the ranges reject") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Tensors in{random.pick(fills)->generate(f32, {301}, seed)};
    const Graph graph =
        node_graph(random.pick<std::string>({"exp", "log", "neg", "gelu", "relu"}), in);
    const std::vector<Ranges> ranges = evaluate(graph, in, {}, Sums::quick);
    Numbers values;
    for (const Range r : ranges[0].elements) {
      const double end = format_of(f32).round(random.below(2) == 0 ? r.low : r.high);
      const double near =
          end + (format_of(f32).ulp(end) * static_cast<double>(random.between(-1, 1)));
      values.push_back(random.below((seed * seed) + 1) > 0
                           ? r.value
                           : random.pick<double>({near, near, -r.value, 0, not_a_number}));
    }
    const Tensors got{row(f32, values)};
    std::vector<std::uint32_t> rejected;
    double worst = 0;
    for (std::uint32_t i = 0; i < values.size(); ++i) {
      const bool accepted = ranges[0].elements[i].accepts(got[0].at(i));
      if (!accepted) rejected.push_back(i);
      worst = std::max(worst, ratio_of(ranges[0].elements[i], got[0].at(i), accepted));
    }
    values.resize(values.size() + widest_vector);
    const Tensor padded = row(f32, values);
    const auto histograms = on_each_target([&] {
      const Verdict verdict = compare({graph, in, got}, ranges, "");
      CHECK(verdict.outputs[0].rejected == std::ssize(rejected));
      CHECK(verdict.worst_ratio == worst);
      Measured measured;
      measure({ranges[0].elements.planes(), f32, padded.storage().data()}, 0, 301, measured);
      CHECK(measured.rejected == rejected);
      CHECK(measured.worst_ratio == worst);
      // Once the worst is known, most results take a quicker way.
      Measured again{.worst_ratio = worst, .max_ulp = measured.max_ulp};
      measure({ranges[0].elements.planes(), f32, padded.storage().data()}, 0, 301, again);
      CHECK(again.rejected == rejected);
      CHECK(again.histogram == measured.histogram);
      return std::tuple(measured.histogram, measured.max_ulp, measured.max_at);
    });
    CHECK(std::ranges::count(histograms, histograms[0]) == std::ssize(histograms));
  }
}

TEST_CASE("normal fills are those of the scalar recipe") {
  Numbers want;
  for (std::uint64_t i = 5; i < 1008; ++i) want.push_back(normal_from(random_bits(9, i)));
  for (const Numbers& got :
       on_each_target([] { return Fill::normal.generate(f64, {1003}, 9, 5).values(); }))
    CHECK(got == want);
}

TEST_CASE("a large product has the value and, within 0.05%, the bound of its sums") {
  const Tensors in{Fill::normal.generate(f32, {11, 300}, 1),
                   Fill::wide.generate(f32, {300, 205}, 2)};
  const Values x = inputs_like(in);
  const Ranges product = evaluate(Graph(x, {matmul(x[0], x[1])}), in, {}, Sums::quick)[0];
  const Numbers a = in[0].values();
  const Numbers b = in[1].values();
  int wrong = 0;
  for (std::size_t i = 0; i < product.elements.size(); ++i) {
    long double value = 0;
    long double squares = 0;
    for (std::size_t k = 0; k < 300; ++k) {
      const long double term = a[(i / 205 * 300) + k] * b[(k * 205) + (i % 205)];
      value += term;
      squares += term * term;
    }
    const long double bound =
        3 * std::sqrt(300.0) * 0x1p-24 * (std::abs(value) + std::sqrt(squares));
    const Range r = product.elements[i];
    if (std::abs(r.value - value) > 1e-6 * bound || std::abs((r.radius() / bound) - 1) > 5e-4)
      ++wrong;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace opdiff
