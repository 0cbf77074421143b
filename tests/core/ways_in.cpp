// One judge: the same data get the same verdict, whichever way they come in.

#include <catch2/generators/catch_generators.hpp>

#include "execute/check.hpp"
#include "judge/external.hpp"
#include "opdiff/prepared.hpp"
#include "support.hpp"
#include "sweep/sweep.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Takes the one graph whole, and writes `answer(first input's element, index)`.
class Reciter : public HostBackend {
 public:
  using Answer = std::function<double(double, std::int64_t)>;
  Reciter(std::size_t nodes, Answer answer) : nodes_(nodes), answer_(std::move(answer)) {}

  Description describe() const override { return {}; }
  Compiled compile(const Program& program) override {
    if (program.graph.nodes().size() != nodes_) return Declined{"it knows one graph"};
    return std::make_unique<Recital>(program, answer_);
  }

 private:
  struct Recital : Executable {
    Recital(Program program, Answer& answer) : program(std::move(program)), answer(answer) {}
    void run(std::span<Buffer* const> buffers) override {
      const auto at = [&](const Argument& a, DType dtype, std::int64_t i) {
        return &memory(*buffers[a.buffer])[size_of(dtype) * a.layout.position(i)];
      };
      const DType from = program.graph.type(0).dtype;
      const Type& to = program.graph.type(program.graph.outputs()[0]);
      for (std::int64_t i = 0; i < element_count(to.shape); ++i)
        encode(to.dtype, answer(decode(from, at(program.inputs[0], from, i)), i),
               at(program.outputs[0], to.dtype, i));
    }
    Program program;
    Answer& answer;
  };

  std::size_t nodes_;
  Answer answer_;
};

/// The status, once all ways in have given it with the same figures.
Status agreed_status(const Graph& graph, const Tensors& in, const Numbers& values) {
  const Type& type = graph.type(graph.outputs()[0]);
  const Tensor out(type.dtype, type.shape, values);
  Trial trial = plain_trial({"given"}, graph, Fill::zeros);
  for (std::size_t i = 0; i < in.size(); ++i)
    trial.fills[i] = Fill("given", [x = in[i]](const Fill::Element& e) { return x.at(e.index); });
  Reciter backend(graph.nodes().size(), [&](double, std::int64_t i) { return values[i]; });
  const Result run = check(trial, TestedBackend(backend));

  Tensors all = in;
  for (const Graph::Input& input : std::span(graph.inputs()).subspan(in.size()))
    all.push_back(*input.constant);
  const Result given = judge_external({{graph, all, {out}, {"y"}}}, {}, {}, true);
  const TrialResult prepared =
      PreparedTrial(graph, std::vector<HostElements>(in.begin(), in.end())).judge({out});
  const auto figures = [](const auto& r) {
    return std::tuple(r.status, r.worst_ratio, r.blind, r.grade);
  };
  INFO(run.message << "\n" << given.message << "\n" << prepared.message);
  CHECK(figures(run) == figures(given));
  CHECK(figures(run) == figures(prepared));
  // Only outputs from elsewhere pay for the resolution of the widest test.
  CHECK((run.resolution == prepared.resolution && run.resolution <= given.resolution));
  CHECK((run.cause == given.cause && to_string(run.cause) == prepared.cause));
  return run.status;
}

Status agreed_status(const char* op, const Tensors& in, const Numbers& values,
                     const Attributes& attributes = {}) {
  return agreed_status(node_graph(op, in, attributes), in, values);
}

TEST_CASE("a sum that is blind only to its wider bound is inconclusive on every way in") {
  Numbers terms(1000, 1000.5);
  std::fill_n(terms.begin(), 500, -1000.5);
  terms.push_back(0.5);
  CHECK(agreed_status("sum", {row(f32, terms)}, {0.5}) == Status::pass);
  CHECK(agreed_status("sum", {row(f32, terms)}, {0.51}) == Status::inconclusive);
  CHECK(agreed_status("sum", {row(f32, terms)}, {1000}) == Status::fail);
}

TEST_CASE("a gradient's zeros and NaNs are free on every way in") {
  const Value x = input("x", f32, {3});
  const Tensor at = row(f32, {-1, 2, not_a_number});
  const ExternalOutputs external =
      external_gradients({Graph({x}, {relu(x)}), {at}, {}, {"y"}}, {row(f32, {-3, 5, 7})}, {"x"});
  const Tensors in{external.inputs[0], external.inputs[1]};
  CHECK(agreed_status(external.graph, in, {-0.0, 5, 0}) == Status::pass);
  CHECK(agreed_status(external.graph, in, {0, 5, 7}) == Status::inconclusive);
  CHECK(agreed_status(external.graph, in, {-3, 5, 0}) == Status::fail);
}

TEST_CASE("the noise test rejects on every way in") {
  const Tensors in{Fill::normal.generate(f32, {8, 64}, 1), Fill::normal.generate(f32, {64, 64}, 2)};
  const Values v = inputs_like(in);
  Value y = v[0];
  for (int layer = 0; layer < 6; ++layer) y = tanh(matmul(y, v[1]) * 0.125);
  const Graph graph(v, {y});
  Numbers values = right_values(evaluate(graph, in, {}, Sums::quick)[0]);
  CHECK(agreed_status(graph, in, values) == Status::pass);
  for (double& value : values) value *= 1.0002;
  CHECK(agreed_status(graph, in, values) == Status::fail);
}

TEST_CASE("an i64 that an f64 does not hold passes on no way in") {
  const Tensors in{row(i64, {0x1p60})};
  const Graph graph = node_graph("abs", in);
  CHECK(PreparedTrial(graph, std::vector<HostElements>{in[0]}).judge({in[0]}).status ==
        Status::inconclusive);
  CHECK_THROWS_WITH(judge_external({{graph, in, in, {"y"}}}, {}, {}, false),
                    ContainsSubstring("cannot be judged exactly"));
}

TEST_CASE("a sweep gives the verdict of the other ways in") {
  const double ulps = GENERATE(0, 2, 9);
  const auto answer = [=](double x, std::int64_t) { return std::exp(x) + (ulps * 0x1p-22); };
  const Space space("exp", f32, "0x3f800000:0x3f8000ff");
  Numbers xs;
  Numbers ys;
  for (std::uint64_t n = space.numbers().first; n <= space.numbers().last; ++n)
    ys.push_back(answer(xs.emplace_back(space.value(n, 0)), 0));
  Reciter backend(1, answer);
  const Status swept = sweep(space, TestedBackend(backend)).status;
  CHECK(swept == agreed_status("exp", {row(f32, xs)}, ys));
  CHECK(swept == (ulps > 3 ? Status::fail : Status::pass));
}

TEST_CASE("up to a tenth of the elements may be blind, unless one of them is far off") {
  const auto status_with = [](std::size_t blind, double got) {
    Numbers terms;
    Numbers sums;
    for (std::size_t i = 0; i < 100; ++i) {
      const double large = i < blind ? 1e8 : 0;
      terms.insert(terms.end(), {large, 0.5, -large});
      sums.push_back(i < blind ? got : 0.5);
    }
    return agreed_status("sum", {Tensor(f32, {100, 3}, terms)}, sums, {{"axes", Shape{1}}});
  };
  CHECK(status_with(10, 0.51) == Status::pass);
  CHECK(status_with(11, 0.51) == Status::inconclusive);
  CHECK(status_with(1, 3) == Status::inconclusive);
  CHECK(status_with(100, 0.5) == Status::pass);
}

TEST_CASE("an element at a jump is not blind") {
  const Tensors in{row(f32, Numbers(20, 0.1)), row(f32, Numbers(20, 10))};
  const Values v = inputs_like(in);
  const Graph graph(v, {call("floor", {exp(log(v[0] * v[1]))})});
  CHECK(agreed_status(graph, in, Numbers(20, 0)) == Status::pass);
  CHECK(agreed_status(graph, in, Numbers(20, 1)) == Status::pass);
  CHECK(agreed_status(graph, in, Numbers(20, 2)) == Status::fail);
}

TEST_CASE("quantize rounds exact ties to even") {
  const Tensors in{row(f32, {0.125, 0.375, -0.625}), Tensor(f32, {}, Numbers{0.25}),
                   Tensor(i32, {}, Numbers{0})};
  CHECK(agreed_status("quantize", in, {0, 2, -2}) == Status::pass);
  CHECK(agreed_status("quantize", in, {1, 2, -3}) == Status::fail);
  const Tensors thirds{row(f32, {1.5, 4.5, -7.5}), Tensor(f32, {}, Numbers{3}), in[2]};
  CHECK(agreed_status("quantize", thirds, {0, 2, -2}) == Status::pass);
  CHECK(agreed_status("quantize", thirds, {1, 2, -3}) == Status::fail);
  // In f32, 45.5 times a seventh is just over 6.5.
  const Tensors sevenths{row(f32, {45.5}), Tensor(f32, {}, Numbers{7}), in[2]};
  for (const double level : {6, 7})
    CHECK(agreed_status("quantize", sevenths, {level}) == Status::pass);
}

}  // namespace
}  // namespace opdiff
