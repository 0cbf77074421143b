// The generator and the shrinker, with no runner.

#include <catch2/catch_test_macros.hpp>

#include "cases/random_graphs.hpp"
#include "graph/op.hpp"
#include "oracle/oracle.hpp"
#include "shrink/edits.hpp"
#include "shrink/shrink.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

const Motifs& motifs() {
  static const Motifs all(catalogue());
  return all;
}

bool is_same(const MaterialisedTrial& a, const MaterialisedTrial& b) {
  const auto same_input = [](const MaterialisedTrial::Input& x, const MaterialisedTrial::Input& y) {
    return x.place.layout == y.place.layout &&
           std::ranges::equal(x.values.storage(), y.values.storage());
  };
  const auto same_step = [](const MaterialisedTrial::Step& x, const MaterialisedTrial::Step& y) {
    return x.op == y.op && x.operands == y.operands &&
           x.attributes.entries() == y.attributes.entries();
  };
  return a.id == b.id && std::ranges::equal(a.inputs, b.inputs, same_input) &&
         std::ranges::equal(a.steps, b.steps, same_step);
}

Result failure(const std::string& op, double ratio = 1e6) {
  return {.status = Status::fail, .worst_ratio = ratio, .cause = Cause::beyond_bound, .op = op};
}

const Result pass{.status = Status::pass};

MaterialisedTrial one_node(const char* op, const Shape& shape) {
  const Value x = input("x", DType::f32, shape);
  return materialise(plain_trial({"id"}, Graph({x}, {call(op, {x})}), Fill::normal));
}

TEST_CASE("a graph depends on the seed and its number alone") {
  const Motifs again(catalogue());
  for (std::int64_t k = 40; k-- > 0;) {
    const MaterialisedTrial materialised = materialise(random_trial(again, 7, k));
    CHECK(is_same(materialised, materialise(random_trial(motifs(), 7, k))));
    CHECK_FALSE(is_same(materialised, materialise(random_trial(motifs(), 8, k))));
    CHECK(is_same(materialised, materialise(trial_of(materialised))));
  }
}

TEST_CASE("random graphs reach every op, and stay small and finite") {
  std::set<std::string> unreached;
  for (const auto& entry : all_ops()) unreached.insert(entry.first);
  std::map<std::string, int> seen;
  for (std::int64_t k = 0; k < 1500; ++k) {
    const Trial trial = random_trial(motifs(), 1, k);
    const Graph& graph = trial.graph;
    INFO(trial.id.text());
    REQUIRE(std::ssize(graph.nodes()) <= most_random_nodes);
    std::map<ValueId, int> readers;
    std::set<DType> dtypes;
    for (const Node& node : graph.nodes()) {
      unreached.erase(node.name());
      for (const ValueId id : node.inputs) readers[id] += id >= graph.inputs().size() ? 1 : 0;
      dtypes.insert(graph.type(node.outputs[0]).dtype);
    }
    seen["shared"] += std::ranges::any_of(readers, [](const auto& r) { return r.second > 1; });
    seen["outputs"] += graph.outputs().size() > 1;
    seen["dtypes"] += dtypes.size() > 1;
    seen["large"] += graph.nodes().size() > 20;
    for (const std::string& tag : trial.tags) ++seen[tag];
    std::vector<Tensor> inputs;
    for (const MaterialisedTrial::Input& in : materialise(trial).inputs)
      inputs.push_back(in.values);
    for (const Ranges& output : evaluate(graph, inputs, {}, Sums::quick))
      REQUIRE(std::ranges::all_of(output.elements, &Range::is_finite));
  }
  CHECK(unreached == std::set<std::string>{oracle_note});
  for (const char* kind :
       {"shared", "outputs", "dtypes", "large", "grad", "view", "device", "inplace", "repeat"}) {
    INFO(kind);
    CHECK(seen[kind] >= 15);
  }
}

TEST_CASE("a power of -0 has either sign where its exponent may be odd") {
  const Value x = input("x", DType::f32, {});
  const Value y = input("y", DType::f32, {});
  const auto range = [&](double base) {
    const std::vector<Tensor> inputs{Tensor(DType::f32, {}, std::vector{base}),
                                     Tensor(DType::f32, {}, std::vector{1.0})};
    return evaluate(Graph({x, y}, {pow(x, y * y)}), inputs, {}, Sums::quick)[0].elements[0];
  };
  CHECK(range(-0.0).accepts(-0.0));
  CHECK(range(-0.0).accepts(0.0));
  CHECK_FALSE(range(0.0).accepts(-0.0));
}

TEST_CASE("any node of a random graph can be left alone, with fewer elements") {
  int shrunk_count = 0;
  for (std::int64_t k = 0; k < 150; ++k) {
    const MaterialisedTrial materialised = materialise(random_trial(motifs(), 2, k));
    const std::string op = materialised.steps[k % materialised.steps.size()].op;
    const Shrunk shrunk =
        shrink(materialised, failure(op), [&](const MaterialisedTrial& candidate) {
          return std::ranges::count(candidate.steps, op, &MaterialisedTrial::Step::op) > 0
                     ? failure(op)
                     : pass;
        });
    INFO(materialised.id.text() << " " << op);
    REQUIRE(shrunk.trial.steps.size() == 1);
    CHECK(shrunk.is_minimal);
    CHECK(conditions_of(shrunk.trial, false).empty());
    shrunk_count += std::ranges::all_of(
        shrunk.trial.inputs,
        [](const MaterialisedTrial::Input& in) { return element_count(in.values.shape()) <= 4; });
  }
  CHECK(shrunk_count >= 135);
}

TEST_CASE("shrinking finds the one bad value") {
  const MaterialisedTrial materialised = one_node("exp", {7, 131});
  const double bad = materialised.inputs[0].values.at(500);
  const Shrunk shrunk =
      shrink(materialised, failure("exp"), [&](const MaterialisedTrial& candidate) {
        return std::ranges::count(candidate.inputs[0].values.values(), bad) > 0 ? failure("exp")
                                                                                : pass;
      });
  CHECK(shrunk.trial.inputs[0].values.values() == std::vector{bad});
}

TEST_CASE("shrinking does not slip to another fault") {
  Result crash{.status = Status::crash, .cause = Cause::crash};
  Result unwritten = failure("exp");
  unwritten.cause = Cause::unwritten_output;
  for (const Result& other :
       {crash, unwritten, failure("log"), failure("exp", 1.5), Result{.status = Status::known}}) {
    const Shrunk shrunk =
        shrink(one_node("exp", {100}), failure("exp"), [&](const MaterialisedTrial& materialised) {
          return element_count(materialised.inputs[0].values.shape()) >= 11 ? failure("exp")
                                                                            : other;
        });
    CHECK(shrunk.trial.inputs[0].values.shape() == Shape{11});
  }
}

TEST_CASE("shrinking stops when the probe does") {
  int calls = 0;
  const Shrunk shrunk =
      shrink(one_node("exp", {9, 100}), failure("exp"), [&](const MaterialisedTrial&) {
        return ++calls > 1 ? std::nullopt : std::optional(failure("exp"));
      });
  CHECK(calls == 2);
  CHECK_FALSE(shrunk.is_minimal);
  CHECK(shrunk.trial.inputs[0].values.shape() == Shape{9, 1});
}

TEST_CASE("a layout keeps its kind at another size") {
  Random random(3);
  for (const ViewKind& kind : view_kinds()) {
    for (int round = 0; round < 20; ++round) {
      MaterialisedTrial materialised = one_node("neg", {4, 7, 1, 5});
      materialised.inputs[0].place.layout = kind.make({4, 7, 1, 5}, random).value();
      MaterialisedTrial small = one_node("neg", {2, 3, 1, 2});
      small.inputs[0].place.layout = refitted(materialised.inputs[0].place.layout, {2, 3, 1, 2});
      INFO(kind.name);
      CHECK_NOTHROW(trial_of(small));
      CHECK(sentence_of(conditions_of(small, false)) ==
            sentence_of(conditions_of(materialised, false)));
    }
  }
}

}  // namespace
}  // namespace opdiff
