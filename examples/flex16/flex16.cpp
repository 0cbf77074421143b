// A backend for block-scaled numbers: 16-bit integer mantissas, and one exponent for each tensor.
// The inputs and outputs of a program are stored that way, and its registers are wide. It has nine
// primitives: opdiff lowers softmax to them, and skips what needs others.

#include <algorithm>
#include <cmath>
#include <functional>
#include <opdiff/backend.hpp>

#include "contract.hpp"

namespace {

using namespace opdiff;
using Numbers = std::vector<double>;

/// Element `i` is `mantissas[i] * 2^exponent`.
struct Flex {
  std::vector<std::int16_t> mantissas;
  int exponent = 0;
};

/// With the least exponent at which the largest number fits. There is no NaN and no infinity.
Flex packed(const Numbers& numbers, int bits) {
  const double limit = (1 << (bits - 1)) - 1;
  double largest = 0;
  for (const double x : numbers)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  Flex flex;
  std::frexp(largest / limit, &flex.exponent);
  const double step = std::ldexp(1, flex.exponent);
  for (const double x : numbers) {
    const double mantissa = std::fmax(-limit, std::fmin(std::nearbyint(x / step), limit));
    flex.mantissas.push_back(static_cast<std::int16_t>(mantissa));
  }
  return flex;
}

Numbers unpacked(const Flex& flex) {
  const double step = std::ldexp(1, flex.exponent);
  Numbers numbers(flex.mantissas.begin(), flex.mantissas.end());
  for (double& x : numbers) x *= step;
  return numbers;
}

/// One node's work. `values` holds the graph's values so far, by their ids.
struct Step {
  const Graph& graph;
  const Node& node;
  const std::vector<Numbers>& values;

  const Numbers& operand(std::size_t i) const { return values[node.inputs[i]]; }
  const Shape& operand_shape(std::size_t i) const { return graph.type(node.inputs[i]).shape; }
  const Shape& result_shape() const { return graph.type(node.outputs[0]).shape; }
};

using Primitive = std::function<Numbers(const Step&)>;

Primitive unary(double (*function)(double)) {
  return [=](const Step& step) {
    Numbers y = step.operand(0);
    for (double& x : y) x = function(x);
    return y;
  };
}

Primitive binary(double (*function)(double, double)) {
  return [=](const Step& step) {
    const Layout a = Layout::dense(step.operand_shape(0)).broadcast_to(step.result_shape());
    const Layout b = Layout::dense(step.operand_shape(1)).broadcast_to(step.result_shape());
    Numbers y(element_count(step.result_shape()));
    for (std::int64_t i = 0; i < std::ssize(y); ++i)
      y[i] = function(step.operand(0)[a.position(i)], step.operand(1)[b.position(i)]);
    return y;
  };
}

Primitive reduction(double start, double (*join)(double, double)) {
  return [=](const Step& step) {
    Shape kept = step.operand_shape(0);
    for (const std::int64_t axis : step.node.attributes.integers("axes")) kept[axis] = 1;
    const Layout to = Layout::dense(kept).broadcast_to(step.operand_shape(0));
    const Numbers& x = step.operand(0);
    Numbers y(element_count(kept), start);
    for (std::int64_t i = 0; i < std::ssize(x); ++i)
      y[to.position(i)] = join(y[to.position(i)], x[i]);
    return y;
  };
}

const std::map<std::string, Primitive> primitives{
    {"reshape", unary([](double x) { return x; })},
    {"exp", unary([](double x) { return std::exp(x); })},
    {"log", unary([](double x) { return std::log(x); })},
    {"reciprocal", unary([](double x) { return 1 / x; })},
    {"add", binary([](double a, double b) { return a + b; })},
    {"sub", binary([](double a, double b) { return a - b; })},
    {"div", binary([](double a, double b) { return a / b; })},
    {"sum", reduction(0, [](double a, double b) { return a + b; })},
    {"max", reduction(-INFINITY, [](double a, double b) { return std::max(a, b); })},
};

class Interpreter : public Executable {
 public:
  Interpreter(Program program, int bits) : program_(std::move(program)), bits_(bits) {}

  void run(std::span<Buffer* const> buffers) override {
    const auto floats_of = [&](const Argument& argument) {
      return reinterpret_cast<float*>(HostBackend::memory(*buffers[argument.buffer]).data());
    };
    std::vector<Numbers> values;
    for (const Argument& input : program_.inputs) {
      const float* from = floats_of(input);
      Numbers x(element_count(input.layout.shape));
      for (std::int64_t i = 0; i < std::ssize(x); ++i) x[i] = from[input.layout.position(i)];
      values.push_back(unpacked(packed(x, bits_)));
    }
    const Graph& graph = program_.graph;
    for (const Node& node : graph.nodes())
      values.push_back(primitives.at(node.name())({graph, node, values}));
    for (std::size_t k = 0; k < program_.outputs.size(); ++k) {
      const Argument& output = program_.outputs[k];
      float* to = floats_of(output);
      const Numbers y = unpacked(packed(values[graph.outputs()[k]], bits_));
      for (std::int64_t i = 0; i < std::ssize(y); ++i)
        to[output.layout.position(i)] = static_cast<float>(y[i]);
    }
  }

 private:
  Program program_;
  int bits_;
};

class Flex16 : public HostBackend {
 public:
  explicit Flex16(const BackendOptions& options) : bits_(std::stoi(options.settings.at("bits"))) {}

  Description describe() const override {
    return {.version = "1.0", .contract = flex16_contract()};
  }

  Compiled compile(const Program& program) override {
    for (const Type& type : program.graph.types()) {
      if (type.dtype != DType::f32) return Declined{"it takes only f32"};
    }
    for (const Node& node : program.graph.nodes()) {
      if (!primitives.contains(node.name())) return Declined{"it has no " + node.name()};
    }
    return std::make_unique<Interpreter>(program, bits_);
  }

 private:
  int bits_;
};

}  // namespace

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{
      .name = "flex16", .make = opdiff::make_backend<Flex16>, .settings = {{"bits", {"16", "14"}}}};
  return &plugin;
}
