#include "execute/model.hpp"

#include <fmt/ranges.h>

#include "backend/operands.hpp"
#include "judge/external.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// Shapes are i64, and the import has folded them. Under an old name, another layout is no use.
ExternalOutputs exposed(const ModelFile& file, const std::map<std::string, Tensor>& inputs,
                        const ModelRun& run) {
  std::vector<std::string> names = file.outputs;
  for (const std::string& name : file.results) {
    const auto value = run.values.find(name);
    if (value != run.values.end() && value->second.dtype() != DType::i64 &&
        std::ranges::count(file.outputs, name) == 0) {
      names.push_back(name);
    }
  }
  auto [graph, node_names] = file.with_outputs(names);
  ExternalOutputs whole{graph, inputs_by_name(graph, inputs), {}, {}, node_names};
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Tensor& value = run.values.at(names[i]);
    const Type given{value.dtype(), value.shape()};
    const Type& wanted = graph.type(graph.outputs()[i]);
    if (given == wanted) {
      whole.outputs.push_back(value);
      whole.output_names.push_back(names[i]);
    }
    require(given == wanted || i >= file.outputs.size(), "'{}' is {}, and should be {}", names[i],
            to_string(given), to_string(wanted));
  }
  if (whole.output_names.size() == names.size()) return whole;
  std::tie(whole.graph, whole.node_names) = file.with_outputs(whole.output_names);
  whole.inputs = inputs_by_name(whole.graph, inputs);
  return whole;
}

}  // namespace

Result run_model(Reference& reference, ModelRuntime& runtime, const TestedBackend& tested) {
  const Trial& trial = reference.trial();
  const ModelFile& file = *trial.model;
  std::map<std::string, Tensor> inputs;
  for (ValueId id = 0; id < trial.inputs.size(); ++id) {
    if (!trial.graph.inputs()[id].constant)
      inputs.emplace(trial.graph.inputs()[id].name, input_of(trial, id));
  }
  try {
    const ModelRun run =
        runtime.run_model(file.path, inputs, {file.results.begin(), file.results.end()});
    std::vector<ExternalOutputs> stretches = split(exposed(file, inputs, run));
    for (ExternalOutputs& stretch : stretches) {
      stretch.library = run.library;
      const auto maker = run.makers.find(stretch.output_names[0]);
      if (maker != run.makers.end()) stretch.fused_node = maker->second;
    }
    Result result = judge_external(stretches, tested.description.contract, tested.known, false);
    result.libraries = {run.library};
    result.ran_own_file = true;
    result.outputs.clear();
    result.maps.clear();
    for (const std::string& name : file.outputs) result.values.push_back(run.values.at(name));
    return result;
  } catch (const Refusal& refusal) {
    return {.message = refusal.what()};
  } catch (const CostlyPattern&) {
    throw;
  } catch (const std::exception& error) {
    return failure_of(fault_of(error));
  }
}

}  // namespace opdiff
