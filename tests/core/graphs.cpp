// Building graphs, and their gradients.

#include <pthread.h>

#include <regex>
#include <set>

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "support.hpp"
#include "trial/case.hpp"
#include "trial/recipe.hpp"

namespace opdiff {
namespace {

Value x_of(const Shape& shape, DType dtype = f32) { return input("x", dtype, shape); }

TEST_CASE("an error is raised where the node is made, and names the op and the shapes") {
  const Value x = x_of({2, 3});
  CHECK_THROWS_WITH(x + x_of({4}), "add(f32[2x3], f32[4]): shapes 2x3 and 4 do not broadcast");
  CHECK_THROWS_WITH(matmul(x, x), "matmul(f32[2x3], f32[2x3]): the inner sizes differ");
  CHECK_THROWS_WITH(x * x_of({}, f16), ContainsSubstring("mul(f32[2x3], f16[]): the dtypes"));
  CHECK_THROWS_WITH(softmax(x, 2), ContainsSubstring("softmax(f32[2x3]): axis 2 is out of range"));
  CHECK_THROWS_WITH(sum(x, {1, -1}), ContainsSubstring("sum(f32[2x3]): an axis is named twice"));
  CHECK_THROWS_WITH(exp(x_of({3}, i32)), ContainsSubstring("exp(i32[3]): "));
  CHECK_THROWS_WITH(reshape(x, {4, -1}), ContainsSubstring("reshape(f32[2x3]): 6 elements"));
  CHECK_THROWS_WITH(layer_norm(x, x, x_of({3})), ContainsSubstring("gamma must have shape 3"));
  CHECK_THROWS_WITH(call("add", {x}), ContainsSubstring("add(f32[2x3]): it takes 2 operands"));
  CHECK_THROWS_WITH(call("sofmax", {x}), ContainsSubstring("the nearest is 'softmax'"));
  CHECK_THROWS_WITH(call("elu", {x}, {{"alfa", 1}}), ContainsSubstring("the nearest is 'alpha'"));
  CHECK_THROWS_WITH(call("elu", {x}, {{"alpha", "1"}}), ContainsSubstring("must be a number"));
  CHECK_THROWS_WITH(x_of({3}, i32) + 0.5, ContainsSubstring("0.5 is not a value of i32"));
  CHECK_THROWS_AS(exp(Value{}), Error);
  CHECK_THROWS_AS(Graph({}, {-x}), Error);
  CHECK_THROWS_AS(Graph({x, x}, {-x}), Error);
}

TEST_CASE("operands broadcast by NumPy's rule, up to the rank limit") {
  CHECK((x_of({5, 1, 3}) + x_of({4, 1})).shape() == Shape{5, 4, 3});
  CHECK((x_of({0, 1}) + x_of({1, 3})).shape() == Shape{0, 3});
  CHECK(matmul(x_of({2, 1, 5, 9}), x_of({3, 9, 4})).shape() == Shape{2, 3, 5, 4});
  CHECK_THROWS_AS(x_of({0}) + x_of({2}), Error);
  const Tensors in{Tensor(f32, {2, 1}, Numbers{10, 20}), row(f32, {1, 2, 3})};
  CHECK(right_values(evaluate(node_graph("sub", in), in, {}, Sums::quick)[0]) ==
        Numbers{9, 8, 7, 19, 18, 17});
  const Value most = x_of(Shape(max_rank, 1));
  CHECK_THROWS_WITH(x_of(Shape(max_rank + 1, 1)), ContainsSubstring("rank 9 is above the limit"));
  CHECK_THROWS_AS(reshape(most, Shape(max_rank + 1, 1)), Error);
  CHECK_THROWS_AS(call("gather", {most, x_of({1, 1}, i32)}), Error);
  CHECK_THROWS_AS(x_of({-1}), Error);
}

TEST_CASE("a graph computes a shared value once, and gives each output a node") {
  const Value x = x_of({3});
  const Value y = exp(x);
  const Graph graph({x}, {y * y, y, y, x});
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.push_back(node.name());
  CHECK(names == std::vector<std::string>{"exp", "mul", "reshape", "reshape"});
  CHECK(std::set(graph.outputs().begin(), graph.outputs().end()).size() == 4);
}

TEST_CASE("a long chain is built and released on a small stack") {
  const auto build = [](void* count) -> void* {
    const Value x = x_of({});
    Value y = x;
    for (int i = 0; i < 20'000; ++i) y = -y;
    *static_cast<std::size_t*>(count) = Graph({x}, {y}).nodes().size();
    return nullptr;
  };
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_t thread{};
  std::size_t count = 0;
  REQUIRE(pthread_create(&thread, &small, build, &count) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
  CHECK(count == 20'000);
}

TEST_CASE("a definition that would need an enormous table of indices is refused") {
  constexpr std::int64_t n = 1 << 20;
  const Attributes sliding{
      {"kernel", Shape{n, 1}}, {"stride", Shape{1, 1}}, {"padding", Shape{n - 1, 0, n - 1, 0}}};
  const auto refusal = ContainsSubstring("indices, and the limit is");
  CHECK_THROWS_WITH(call("max_pool", {x_of({1, 1, 2, 2})}, sliding), refusal);
  CHECK_THROWS_WITH(call("avg_pool", {x_of({1, 1, n, n})}), refusal);
  CHECK_THROWS_WITH(call("argmax", {x_of({n * n})}), refusal);
  CHECK_THROWS_WITH(
      call("slice", {x_of({n * n})}, {{"start", Shape{1}}, {"size", Shape{n * n / 2}}}), refusal);
  for (const std::int64_t margin : {n * n, INT64_MAX}) {
    CHECK_THROWS_WITH(
        call("pad", {x_of({2})}, {{"before", Shape{margin}}, {"after", Shape{margin}}}), refusal);
  }
}

/// One node, with values that it meets in a case. Its floats are all f64.
struct Sample {
  std::string op;
  Attributes attributes;
  Tensors operands;
};

/// Adds each node of `graph` if `all`, and any node within it whose op has no sample yet.
void collect(const Graph& graph, const Tensors& inputs, bool all, std::vector<Sample>& samples) {
  const Values sources = sources_of(graph);
  Tensors values;
  for (const Ranges& x : evaluate(Graph(sources, replay(graph, sources)), inputs, {}, {})) {
    values.emplace_back(is_float(x.dtype) ? f64 : x.dtype, x.shape, right_values(x));
  }
  for (const Node& node : graph.nodes()) {
    const bool is_new = std::ranges::count(samples, node.name(), &Sample::op) == 0;
    if (!is_new && !all) continue;
    Attributes a = node.attributes;
    if (a.entries().contains("dtype") && is_float(graph.type(node.outputs[0]).dtype) &&
        node.name() != "quantize") {
      a = a.with("dtype", "f64");
    }
    if (a.entries().contains("body"))
      a = a.with("body", std::regex_replace(a.text("body"), std::regex("f32"), "f64"));
    samples.push_back({node.name(), a, picked(values, node.inputs)});
    if (is_new && node.definition)
      collect(*node.definition, samples.back().operands, false, samples);
  }
}

/// Each op's cases on a small shape, away from ties and special values.
std::vector<Trial> small_trials(bool gradient) {
  std::vector<Trial> trials;
  for (const Case& each : catalogue().all()) {
    const CaseData& data = each.data();
    const ShapeList& list = data.shapes.empty() ? data.sampled : data.shapes;
    if (list.empty() || !all_ops().contains(data.name)) continue;
    const Shapes shapes = std::ranges::min(list, {}, [](const Shapes& s) {
      const std::int64_t count = element_count(std::ranges::max(s, {}, element_count));
      return element_count(s[0]) < 40 ? INT64_MAX - count : count;
    });
    const std::string first = data.fills[0].name();
    const bool has_domain =
        first == "positive" || (first.starts_with("uniform") && shapes.size() == 1);
    const Fill fill = has_domain ? data.fills[0] : Fill::normal;
    auto trial = TrialMaker(data, nullptr, 1).make({shapes, data.dtypes[0], fill, gradient});
    if (!trial) continue;
    // Scores near -65,536 would leave a finite difference too few digits.
    for (Fill& pinned : trial->fills)
      pinned = pinned.is_special() || pinned.name().starts_with("led_by") ? fill : pinned;
    trials.push_back(*trial);
  }
  return trials;
}

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all = [] {
    std::vector<Sample> found;
    for (const bool gradient : {false, true}) {
      for (const Trial& trial : small_trials(gradient)) {
        Tensors inputs;
        for (ValueId id = 0; id < trial.inputs.size(); ++id) inputs.push_back(input_of(trial, id));
        collect(trial.graph, inputs, !gradient, found);
      }
    }
    return found;
  }();
  return all;
}

/// With `or_zero`, a NaN that may also be 0 counts as that, as in a query that sees no key.
double dot(const Ranges& a, const Tensor& b, bool or_zero = false) {
  const Numbers values = b.values();
  long double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Range term = a.elements[i];
    if (!or_zero || !std::isnan(term.value) || !(term.low <= 0 && term.high >= 0))
      total += term.value * values[i];
  }
  return static_cast<double>(total);
}

/// Compares each input's gradient, along a random direction, with a central difference. Says
/// whether any of them is other than zero.
bool check_gradients(const Graph& graph, const Tensors& in) {
  Tensors with_upstream = in;
  for (const Graph::Input& source : std::span(graph.inputs()).subspan(in.size())) {
    with_upstream.push_back(*source.constant);
  }
  std::map<std::size_t, Tensor> upstream;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    const Type& type = graph.type(graph.outputs()[i]);
    if (!is_float(type.dtype)) continue;
    // A result rounded to a narrower float is a staircase.
    const Fill& fill = type.dtype == f64 ? Fill::normal : Fill::zeros;
    with_upstream.push_back(fill.generate(type.dtype, type.shape, 100 + i));
    upstream.emplace(i, with_upstream.back());
  }
  std::vector<ValueId> wanted;
  for (ValueId id = 0; id < in.size(); ++id) {
    if (in[id].dtype() == f64) wanted.push_back(id);
  }
  const auto results = evaluate(with_gradients(graph, wanted), with_upstream, {}, Sums::quick);
  bool slopes = false;
  for (std::size_t w = 0; w < wanted.size(); ++w) {
    const Tensor& x = in[wanted[w]];
    const Tensor direction = Fill::normal.generate(f64, x.shape(), w);
    const auto loss = [&](double step) {
      Numbers moved = direction.values();
      const Numbers at = x.values();
      for (std::size_t i = 0; i < at.size(); ++i) moved[i] = at[i] + (step * moved[i]);
      Tensors there = in;
      there[wanted[w]] = Tensor(f64, x.shape(), moved);
      const auto outputs = evaluate(graph, there, {}, Sums::quick);
      double total = 0;
      for (const auto& [i, weights] : upstream) total += dot(outputs[i], weights, true);
      return total;
    };
    const Ranges& gradient = results[graph.outputs().size() + w];
    const double rule = dot(gradient, direction);
    const double difference = (loss(1e-7) - loss(-1e-7)) / 2e-7;
    CAPTURE(wanted[w], x.shape(), rule, difference);
    CHECK(gradient.shape == x.shape());
    CHECK(std::abs(rule - difference) < 1e-5 * (1 + std::abs(rule)));
    slopes |= std::abs(rule) > 1e-3;
  }
  return slopes;
}

TEST_CASE("the gradient of every registered op agrees with finite differences", "[catalogue]") {
  std::set<std::string> met;
  std::set<std::string> flat;
  std::set<std::string> sloped;
  for (const Sample& sample : samples()) {
    CAPTURE(sample.op);
    const Graph graph = node_graph(sample.op, sample.operands, sample.attributes);
    met.insert(sample.op);
    if (!is_float(graph.type(graph.outputs()[0]).dtype)) continue;
    (check_gradients(graph, sample.operands) ? sloped : flat).insert(sample.op);
  }
  for (const auto& [name, op] : all_ops()) {
    CAPTURE(name);
    CHECK(met.contains(name));
  }
  std::erase_if(flat, [&](const std::string& op) { return sloped.contains(op); });
  CHECK(flat == std::set<std::string>{"ceil", "floor", "quantize", "round", "sign"});
}

TEST_CASE("gradients hold for broadcasts, for values used twice, and at zeros") {
  const auto check = [](const Tensors& in, const std::function<Value(const Values&)>& build) {
    const Values x = inputs_like(in);
    CHECK(check_gradients(Graph(x, {build(x)}), in));
  };
  const Tensors pair{Fill::positive.generate(f64, {3, 1, 4}, 1),
                     Fill::normal.generate(f64, {2, 1}, 2)};
  for (const char* op : {"add", "sub", "mul", "div", "pow", "minimum", "maximum", "add_n"}) {
    CAPTURE(op);
    check(pair, [&](auto& x) { return call(op, x) * x[0]; });
  }
  check({Fill::normal.generate(f64, {2, 1, 3, 4}, 1), Fill::normal.generate(f64, {3, 4, 2}, 2)},
        [](auto& x) { return matmul(x[0], x[1]); });
  check({Tensor(f64, {3, 3}, Numbers{2, 3, 4, 0, 5, 6, 0, 7, 0})},
        [](auto& x) { return call("prod", x); });
  check({row(f64, {0, 0, -2})}, [](auto& x) { return pow(x[0], 0) + pow(x[0], 1) + pow(x[0], 3); });
}

TEST_CASE("any subset of the inputs can be asked for") {
  Tensors in{Fill::normal.generate(f32, {2, 3}, 1), row(f32, {1, 2, 3}), row(f16, {4, 5, 6}),
             row(f32, {7})};
  const Values x = inputs_like(in);
  const Graph graph(x, {layer_norm(x[0], x[1], cast(x[2], f32))[0]});
  in.push_back(Fill::normal.generate(f32, {2, 3}, 2));
  const auto all = evaluate(with_gradients(graph, {0, 1, 2, 3}), in, {}, Sums::quick);
  CHECK(all[3].dtype == f16);
  CHECK(right_values(all[4]) == Numbers{0});
  for (int mask = 0; mask < 16; ++mask) {
    std::vector<ValueId> wanted;
    for (int id = 3; id >= 0; --id) {
      if ((mask >> id & 1) != 0) wanted.push_back(id);
    }
    const auto some = evaluate(with_gradients(graph, wanted), in, {}, Sums::quick);
    REQUIRE(some.size() == wanted.size() + 1);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      CHECK(right_values(some[i + 1]) == right_values(all[wanted[i] + 1]));
    }
  }
  CHECK_THROWS_AS(with_gradients(graph, {4}), Error);
  CHECK_THROWS_AS(with_gradients(node_graph("neg", {row(i32, {1})}), {0}), Error);
}

/// Either the node is refused by name, or it has values and gradients of its own shapes.
void refused_or_sound(const std::string& op, const Tensors& in, const Attributes& attributes) {
  Graph graph;
  try {
    graph = node_graph(op, in, attributes);
  } catch (const Error& error) {
    CHECK(std::string(error.what()).starts_with(op + "("));
    return;
  }
  const auto large = [](const Type& type) { return element_count(type.shape) > 20'000; };
  if (std::ranges::any_of(graph.types(), large)) return;
  for (const Ranges& y : evaluate(graph, in, {}, Sums::quick)) {
    CHECK(std::ssize(y.elements) == element_count(y.shape));
  }
  if (is_float(in[0].dtype()) && size_of(in[0].dtype()) > 1)
    CHECK_NOTHROW(with_gradients(graph, {0}));
}

TEST_CASE("bad attributes and operands are refused, and never crash") {
  Random random(1);
  std::set<std::string> done;
  for (const Sample& sample : samples()) {
    if (!done.insert(sample.op).second) continue;
    CAPTURE(sample.op);
    for (const auto& [name, good] : sample.attributes.entries()) {
      std::vector<Attributes::Attribute> bad{not_a_number, -infinity, "", "x", Shape{}};
      for (const std::int64_t n : Shape{0, -1, 9, -9, INT64_MAX, INT64_MIN}) {
        bad.insert(bad.end(), {n, Shape{n}});
        if (const auto* list = std::get_if<Shape>(&good)) bad.emplace_back(Shape(list->size(), n));
      }
      for (std::size_t i = 0; i < bad.size(); ++i) {
        CAPTURE(name, i);
        refused_or_sound(sample.op, sample.operands, sample.attributes.with(name, bad[i]));
      }
    }
    refused_or_sound(sample.op, {}, sample.attributes);
    for (int i = 0; i < 20; ++i) {
      Tensors in = sample.operands;
      Shape shape(random.below(7));
      for (std::int64_t& size : shape) size = random.below(4);
      const std::size_t one = random.below(in.size());
      const DType dtype =
          i % 3 == 0 ? random.pick<DType>({f16, e4m3, u8, i64, boolean}) : in[one].dtype();
      if (i % 6 == 0) shape = in[one].shape();
      CAPTURE(shape, one, to_string(dtype));
      for (std::size_t k = 0; k < in.size(); ++k) {
        if (k == one || i % 4 == 0) in[k] = Fill::normal.generate(dtype, shape, 1);
      }
      refused_or_sound(sample.op, in, sample.attributes);
    }
  }
}

}  // namespace
}  // namespace opdiff
