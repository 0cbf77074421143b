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

}  // namespace opdiff::corpus
