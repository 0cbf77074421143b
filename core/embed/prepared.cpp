#include "opdiff/prepared.hpp"

#include <mutex>

#include "check/reference.hpp"
#include "graph/op.hpp"
#include "tensor/text.hpp"

namespace opdiff {

struct PreparedState {
  PreparedState(const Graph& given, std::vector<Tensor> values, Contract promised)
      : graph(given),
        inputs(std::move(values)),
        contract(std::move(promised)),
        quick(evaluate(graph, inputs, contract, Sums::quick)) {
    for (ValueId id = 0; id < inputs.size(); ++id) {
      const Graph::Input& input = graph.inputs()[id];
      if (!input.constant) arguments.push_back({input.name, false, inputs[id]});
    }
    for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
      arguments.push_back({graph.outputs().size() == 1 ? "out" : fmt::format("out{}", i), true,
                           poisoned_output(graph.type(graph.outputs()[i]))});
    }
  }

  /// The wider ranges that `judge` would work out again for each output that `quick` rejects.
  const std::vector<Ranges>& rehearsed() const {
    std::call_once(once_, [&] { rehearsed_ = evaluate(graph, inputs, contract, Sums::rehearsed); });
    return rehearsed_;
  }

  Graph graph;
  std::vector<Tensor> inputs;
  Contract contract;
  std::vector<Ranges> quick;
  std::vector<PreparedTrial::Argument> arguments;

 private:
  mutable std::once_flag once_;
  mutable std::vector<Ranges> rehearsed_;
};

namespace {

Tensor copied(const HostElements& elements, const Type& type, const std::string& name) {
  const std::span<const std::byte> bytes = elements.bytes();
  const std::int64_t needed = element_count(type.shape) * size_of(type.dtype);
  require(std::ssize(bytes) == needed, "{} is {}, which takes {} bytes, and {} were given", name,
          to_string(type), needed, bytes.size());
  return {type.dtype, Layout::dense(type.shape), {bytes.begin(), bytes.end()}};
}

std::vector<Tensor> filled(const Graph& graph, const Fill& fill, std::uint64_t seed) {
  const Trial trial = plain_trial("prepared", graph, fill, seed);
  std::vector<Tensor> values;
  for (ValueId id = 0; id < graph.inputs().size(); ++id) values.push_back(input_of(trial, id));
  return values;
}

std::vector<Tensor> taken(const Graph& graph, const std::vector<HostElements>& given) {
  const std::int64_t needed =
      std::ranges::count_if(graph.inputs(), [](const Graph::Input& x) { return !x.constant; });
  require(std::ssize(given) == needed, "the graph has {} inputs, and {} were given", needed,
          given.size());
  const Trial trial = plain_trial("prepared", graph, Fill::zeros);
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
  require(output < state_->quick.size(), "the graph has no output {}", output);
  const Ranges& ranges = state_->quick[output];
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
  const std::vector<Ranges>* ranges = &state.quick;
  Verdict verdict = compare(evidence, *ranges, state.contract.name);
  if (verdict.fault)
    verdict = compare(evidence, *(ranges = &state.rehearsed()), state.contract.name);
  const auto shares_ties = [](const Node& node) { return node.op->balance != nullptr; };
  if (!verdict.fault && std::ranges::any_of(graph.nodes(), shares_ties))
    verdict = opdiff::judge(evidence, *ranges, state.contract);

  TrialResult result{.status = Status::pass, .worst_ratio = verdict.worst_ratio};
  if (verdict.fault) {
    result.status = Status::fail;
    result.cause = verdict.fault->cause;
    result.message = verdict.fault->message;
  } else if (!verdict.conclusive()) {
    result.status = Status::inconclusive;
    result.message = "the bounds would also accept an output of zeros, or one left untouched";
  }
  return result;
}

}  // namespace opdiff
