#include "opdiff/copying.hpp"

#include <set>

#include "tensor/text.hpp"

namespace opdiff {
namespace {

std::span<std::byte> elements_of(const Argument& argument, DType dtype,
                                 std::span<Buffer* const> buffers) {
  return HostBackend::memory(*buffers[argument.buffer])
      .subspan(buffer_size(dtype, argument.layout.offset),
               buffer_size(dtype, element_count(argument.layout.shape)));
}

}  // namespace

std::optional<Declined> CopyingExecutable::refusal(const Program& program) {
  std::set<std::size_t> buffers;
  for (const auto* arguments : {&program.inputs, &program.outputs}) {
    for (const auto& [layout, buffer] : *arguments) {
      if (layout.strides != Layout::dense(layout.shape).strides || layout.offset % 64 != 0)
        return Declined{"it works on copies, so it takes no views"};
      if (!buffers.insert(buffer).second && arguments == &program.outputs)
        return Declined{"it works on copies, so it does nothing in place"};
    }
  }
  return std::nullopt;
}

CopyingExecutable::CopyingExecutable(Program program, std::string library)
    : program_(std::move(program)), library_(std::move(library)) {
  if (const std::optional<Declined> why = refusal(program_))
    throw Error("the backend should have declined this program: " + why->reason);
}

void CopyingExecutable::run(std::span<Buffer* const> buffers) {
  const Graph& graph = program_.graph;
  std::vector<Tensor> inputs;
  for (const Argument& argument : program_.inputs) {
    const Type& type = graph.type(inputs.size());
    inputs.push_back(
        from_buffer(type.dtype, type.shape, elements_of(argument, type.dtype, buffers)));
  }
  const std::vector<Tensor> outputs = compute(inputs);
  require(outputs.size() == program_.outputs.size(), "it gave {} outputs, and the graph has {}",
          outputs.size(), program_.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Type& wanted = graph.type(graph.outputs()[i]);
    const Type given{outputs[i].dtype(), outputs[i].shape()};
    require(given == wanted, "output {} is {}, and should be {}", i, to_string(given),
            to_string(wanted));
    std::ranges::copy(to_buffer(outputs[i]),
                      elements_of(program_.outputs[i], wanted.dtype, buffers).begin());
  }
}

}  // namespace opdiff
