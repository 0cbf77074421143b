#include "corpus.hpp"

namespace opdiff::corpus {

std::vector<Tensor> Problem::input_tensors() const {
  std::vector<Tensor> tensors;
  for (ValueId id = 0; id < graph.inputs().size(); ++id)
    tensors.push_back(id < inputs.size() ? tensor_of(inputs[id], graph.type(id))
                                         : *graph.inputs()[id].constant);
  return tensors;
}

std::vector<Tensor> Problem::tensors_of(const Answer& answer) const {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < answer.outputs.size(); ++i)
    tensors.push_back(tensor_of(answer.outputs[i], graph.type(graph.outputs()[i])));
  return tensors;
}

ExternalOutputs Problem::external(const Answer& answer) const {
  ExternalOutputs made{graph, input_tensors(), tensors_of(answer)};
  for (std::size_t i = 0; i < made.outputs.size(); ++i)
    made.output_names.push_back("y" + std::to_string(i));
  for (std::size_t n = 0; n < graph.nodes().size(); ++n)
    made.node_names.push_back("'n" + std::to_string(n) + "' (" + graph.nodes()[n].name() + ")");
  return made;
}

Result Problem::result(const Answer& answer, const Contract& contract) const {
  return judge_external({external(answer)}, contract, {}, false);
}

Contract relaxed(std::string_view name) {
  return std::ranges::find(relaxations(), name, &Relaxation::name)->applied_to({});
}

}  // namespace opdiff::corpus
