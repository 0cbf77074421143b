// Plain loops in each dtype's own precision, on the C library's functions. It shares no
// arithmetic with the oracle, which computes in f64 on SLEEF.

#include "backend/operands.hpp"
#include "backends/cpu/view.hpp"
#include "contract/contracts.hpp"

namespace opdiff::cpu {
namespace {

const Kernels& kernels() {
  static const Kernels all = [] {
    Kernels merged = elementwise_kernels();
    merged.merge(structural_kernels());
    return merged;
  }();
  return all;
}

class Interpreter : public Executable {
 public:
  explicit Interpreter(Program program) : program_(std::move(program)) {}

  bool resize(const Program& program) override {
    program_ = program;
    return true;
  }

  void run(std::span<Buffer* const> buffers) override {
    const Graph& graph = program_.graph;
    std::vector<View> views(graph.types().size());
    for (const auto& [id, x] : locate(program_))
      views[id] = {x.dtype, x.layout, HostBackend::memory(*buffers[x.buffer]).data()};

    std::vector<std::vector<std::byte>> temporaries;
    for (const Node& node : graph.nodes()) {
      View& result = views[node.outputs[0]];
      if (result.data == nullptr) {
        const Type& type = graph.type(node.outputs[0]);
        temporaries.emplace_back(element_count(type.shape) * size_of(type.dtype));
        result = {type.dtype, Layout::dense(type.shape), temporaries.back().data()};
      }
      Call call{node.attributes, {}, result};
      for (const ValueId id : node.inputs) call.in.push_back(views[id]);
      kernels().at(node.name())(call);
    }
  }

 private:
  Program program_;
};

class CpuBackend : public HostBackend {
 public:
  Description describe() const override {
    return {.version = "built in", .contract = shipped_contract("cpu")};
  }

  Compiled compile(const Program& program) override {
    for (const Node& node : program.graph.nodes()) {
      if (!kernels().contains(node.name())) return Declined{"it has no kernel for " + node.name()};
    }
    return std::make_unique<Interpreter>(program);
  }
};

}  // namespace
}  // namespace opdiff::cpu

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "cpu",
                                     .make = opdiff::make_backend<opdiff::cpu::CpuBackend>};
  return &plugin;
}
