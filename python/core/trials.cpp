// A Python kernel is checked as a backend that takes the trial's graph, and nothing else.

#include <nanobind/ndarray.h>

#include "execute/check.hpp"
#include "io/graph_reader.hpp"
#include "python/core/bindings.hpp"
#include "report/record.hpp"
#include "trial/file_case.hpp"

namespace opdiff {
namespace {

using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;
using Buffers = std::vector<std::pair<Bytes, Layout>>;
/// It gets the inputs and the outputs, and gives a message if it has failed.
using PythonCall = std::function<std::optional<std::string>(Buffers, Buffers)>;

class PythonKernel : public Executable {
 public:
  PythonKernel(const PythonCall& call, Program program)
      : call_(call), program_(std::move(program)) {}

  void run(std::span<Buffer* const> buffers) override {
    const nb::gil_scoped_acquire gil;
    const auto borrowed = [&](const std::vector<Argument>& arguments) {
      Buffers all;
      for (const Argument& argument : arguments) {
        const std::span<std::byte> memory = HostBackend::memory(*buffers[argument.buffer]);
        all.emplace_back(Bytes(memory.data(), {memory.size()}, nb::none()), argument.layout);
      }
      return all;
    };
    if (const auto fault = call_(borrowed(program_.inputs), borrowed(program_.outputs)))
      throw Error(*fault);
  }

 private:
  const PythonCall& call_;
  Program program_;
};

class PythonKernelBackend : public HostBackend {
 public:
  PythonKernelBackend(const Trial& trial, const PythonCall& call, const Contract& contract)
      : trial_(trial), call_(call), contract_(contract) {}

  Description describe() const override { return {.contract = contract_}; }
  Compiled compile(const Program& program) override {
    if (&program.graph.nodes() != &trial_.graph.nodes())
      return Declined{"the kernel computes its whole graph, and no part of it"};
    for (std::size_t i = 0; i < program.inputs.size(); ++i) {
      if (program.inputs[i].layout.strides != trial_.inputs[i].layout.strides)
        return Declined{"the kernel may not take row-major inputs, so it runs no control"};
    }
    return std::make_unique<PythonKernel>(call_, program);
  }

 private:
  const Trial& trial_;
  const PythonCall& call_;
  const Contract& contract_;
};

/// `fills` and `layouts` are by input. A fill is a name, or the values themselves.
Record run_on_kernel(const std::string& id, const Graph& graph,
                     const std::vector<std::string>& output_names,
                     const std::map<ValueId, std::variant<std::string, Tensor>>& fills,
                     const std::map<ValueId, Layout>& layouts, int runs, std::uint64_t seed,
                     Contract contract, bool with_statistics, const PythonCall& call) {
  Trial trial = plain_trial(id, graph, Fill::normal, seed);
  for (const auto& [input, fill] : fills) {
    const auto* values = std::get_if<Tensor>(&fill);
    trial.fills.at(input) =
        values != nullptr ? given_fill(*values) : fill_named(std::get<std::string>(fill));
  }
  for (const auto& [input, layout] : layouts) trial.inputs.at(input).layout = layout;
  trial.runs = runs;
  trial.output_names = output_names;
  // Kernels that add with atomics are common, and each run is judged anyway.
  contract.deterministic = false;
  PythonKernelBackend backend(trial, call, contract);
  Reference reference(trial);
  reference.wants_statistics = with_statistics;
  Record record{check(reference, TestedBackend(backend)), id};
  record.values.clear();
  return record;
}

}  // namespace

void bind_trials(nb::module_& module) { module.def("run_trial", run_on_kernel, WithoutGil()); }

}  // namespace opdiff
