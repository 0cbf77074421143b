#include "opdiff/prepared.hpp"

#include "api/checking.hpp"
#include "execute/memory.hpp"
#include "judge/judge.hpp"
#include "tensor/text.hpp"

namespace opdiff {

struct PreparedState {
  PreparedState(const Graph& given, std::vector<Tensor> values, Contract promised)
      : graph(given),
        inputs(std::move(values)),
        contract(std::move(promised)),
        expected(graph, inputs) {
    for (ValueId id = 0; id < inputs.size(); ++id) {
      const Graph::Input& input = graph.inputs()[id];
      if (!input.constant) arguments.push_back({input.name, false, inputs[id]});
    }
    for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
      arguments.push_back({graph.outputs().size() == 1 ? "out" : fmt::format("out{}", i), true,
                           poisoned_output(graph.type(graph.outputs()[i]))});
    }
  }

  Graph graph;
  std::vector<Tensor> inputs;
  Contract contract;
  mutable Expectations expected;
  std::vector<PreparedTrial::Argument> arguments;
};

namespace {

Tensor copied(const HostElements& elements, const Type& type, const std::string& name) {
  const std::span<const std::byte> bytes = elements.bytes();
  const std::int64_t count = element_count(type.shape);
  const std::int64_t needed = buffer_size(type.dtype, count);
  // A `Tensor` has a byte for each 4-bit element.
  if (needed < count && std::ssize(bytes) == count)
    return {type.dtype, Layout::dense(type.shape), {bytes.begin(), bytes.end()}};
  require(std::ssize(bytes) == needed, "{} is {}, which takes {} bytes, and {} were given", name,
          to_string(type), needed, bytes.size());
  return from_buffer(type.dtype, type.shape, bytes);
}

std::vector<Tensor> filled(const Graph& graph, const Fill& fill, std::uint64_t seed) {
  const Trial trial = plain_trial({"prepared"}, graph, fill, seed);
  std::vector<Tensor> values;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) values.push_back(input_of(trial, id));
  return values;
}

std::vector<Tensor> taken(const Graph& graph, const std::vector<HostElements>& given) {
  const std::int64_t needed =
      std::ranges::count_if(graph.inputs(), [](const Graph::Input& x) { return !x.constant; });
  require(std::ssize(given) == needed, "the graph has {} inputs, and {} were given", needed,
          given.size());
  const Trial trial = plain_trial({"prepared"}, graph, Fill::zeros);
  std::vector<Tensor> values;
  auto next = given.begin();
  for (ValueId id = 0; id < graph.inputs().size(); ++id) {
    const Graph::Input& input = graph.inputs()[id];
    values.push_back(input.constant ? input_of(trial, id)
                                    : copied(*next++, graph.type(id), input.name));
  }
  return values;
}

}  // namespace

HostElements::HostElements(const Tensor& tensor) {
  require(tensor.layout().is_dense(), "the tensor must be row-major, with no gaps");
  const std::int64_t size = size_of(tensor.dtype());
  if (const std::int64_t count = element_count(tensor.shape()); count > 0)
    bytes_ = tensor.storage().subspan(tensor.layout().offset * size, count * size);
}

PreparedTrial::PreparedTrial(const Graph& graph, const Fill& fill, std::uint64_t seed,
                             const Contract& contract)
    : state_(std::make_shared<PreparedState>(graph, filled(graph, fill, seed), contract)) {}

PreparedTrial::PreparedTrial(const Graph& graph, const std::vector<HostElements>& inputs,
                             const Contract& contract)
    : state_(std::make_shared<PreparedState>(graph, taken(graph, inputs), contract)) {}

const std::vector<PreparedTrial::Argument>& PreparedTrial::arguments() const {
  return state_->arguments;
}

PreparedTrial::Expected PreparedTrial::expected(std::size_t output) const {
  require(output < state_->graph.outputs().size(), "the graph has no output {}", output);
  const Ranges ranges = state_->expected.ranges(state_->contract, Sums::quick)[output];
  const auto tensor_of = [&](double Range::* part) {
    std::vector<double> values;
    values.reserve(ranges.elements.size());
    for (const Range& range : ranges.elements) values.push_back(range.*part);
    return Tensor(DType::f64, ranges.shape, values);
  };
  return {tensor_of(&Range::value), tensor_of(&Range::low), tensor_of(&Range::high)};
}

TrialResult PreparedTrial::judge(const std::vector<HostElements>& given) const {
  const PreparedState& state = *state_;
  const Graph& graph = state.graph;
  require(!given.empty() && given.size() == graph.outputs().size(),
          "the graph has {} outputs, and {} were given", graph.outputs().size(), given.size());
  const auto named = std::span(state.arguments).last(given.size());
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < given.size(); ++i)
    outputs.push_back(copied(given[i], graph.type(graph.outputs()[i]), named[i].name));

  Evidence evidence{graph, state.inputs, outputs};
  evidence.with_statistics = evidence.with_maps = false;
  Result result;
  conclude(opdiff::judge(evidence, state.contract, {}, &state.expected), result);
  return plain_result({}, "", result);
}

}  // namespace opdiff
