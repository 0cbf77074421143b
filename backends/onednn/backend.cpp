// oneDNN's own primitives on the CPU. Each gets the trial's strides as they are, and what the
// library declines is declined.

#include <fmt/format.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "backends/onednn/chain.hpp"
#include "contract/contracts.hpp"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
// Declared here, since clang-tidy cannot read the omp.h of GCC.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int);
#endif

namespace opdiff::onednn {
namespace {

const Builders& builders() {
  static const Builders all = [] {
    Builders merged = elementwise_builders();
    merged.merge(structural_builders());
    merged.merge(network_builders());
    merged.merge(window_builders());
    merged.merge(quantised_builders());
    return merged;
  }();
  return all;
}

/// Makes post-ops of the nodes after the first, and gives the first one's operands and the output.
Tensors fuse(const Program& program, Chain& chain) {
  const Graph& graph = program.graph;
  const Node& head = graph.nodes()[0];
  const std::map<ValueId, TensorRef> located = locate(program);
  const Refusal no_chain("oneDNN runs one primitive at a time, with its post-ops");
  if (!takes_post_ops(head.name()) || graph.outputs() != graph.nodes().back().outputs)
    throw Refusal(no_chain);
  if (graph.nodes().size() > 33) throw Refusal("oneDNN takes at most 32 post-ops");
  const TensorRef& result = located.at(graph.outputs()[0]);
  const auto like_result = [&](ValueId id) {
    return graph.type(id) == Type{result.dtype, result.shape()};
  };
  dnnl::post_ops post_ops;
  ValueId last = head.outputs[0];
  for (const Node& node : std::span(graph.nodes()).subspan(1)) {
    std::vector<ValueId> inputs = node.inputs;
    if (inputs[0] != last && (node.name() == "add" || node.name() == "mul"))
      std::swap(inputs[0], inputs[1]);
    std::optional<TensorRef> other;
    if (inputs.size() == 2 && inputs[1] < graph.inputs().size())
      other = with_rank(located.at(inputs[1]), result.rank());
    if (inputs[0] != last || !like_result(last) || !is_float(result.dtype) ||
        !append_post_op(post_ops, chain, node, other)) {
      throw Refusal(no_chain);
    }
    last = node.outputs[0];
  }
  chain.attributes.set_post_ops(post_ops);
  Tensors tensors;
  for (const ValueId id : head.inputs) tensors.push_back(located.at(id));
  tensors.push_back(result);
  return tensors;
}

class OneDnnBackend : public HostBackend {
 public:
  Description describe() const override {
    const dnnl::version_t& version = *dnnl::version();
    const std::string isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
    return {.version = fmt::format("{}.{}.{}", version.major, version.minor, version.patch),
            .isa = isa.substr(isa.starts_with("cpu_isa_") ? 8 : 0),
            .contract = shipped_contract("onednn")};
  }

  Compiled compile(const Program& program) override {
    const Node& head = program.graph.nodes().at(0);
    const auto builder = builders().find(head.name());
    if (builder == builders().end()) return Declined{"oneDNN has no primitive for " + head.name()};
    try {
      auto chain = std::make_unique<Chain>(engine_);
      const Tensors tensors =
          program.graph.nodes().size() == 1 ? tensors_of_node(program) : fuse(program, *chain);
      if (tensors.empty())
        return Declined{"oneDNN's " + head.name() + " writes all of its results"};
      builder->second(*chain, tensors, head.attributes);
      return chain;
    } catch (const Refusal& refusal) {
      return Declined{refusal.what()};
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments) throw;
      const std::string what = error.what();
      return Declined{
          fmt::format("oneDNN declines {}: {}", head.name(), what.substr(0, what.find(". ")))};
    }
  }

  void clear_caches() override {
    const int capacity = dnnl::get_primitive_cache_capacity();
    dnnl::set_primitive_cache_capacity(0);
    dnnl::set_primitive_cache_capacity(capacity);
  }

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
  bool set_threads(int count) override {
    static const int usual = omp_get_max_threads();
    omp_set_num_threads(count > 0 ? count : usual);
    return true;
  }
#endif

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
};

}  // namespace
}  // namespace opdiff::onednn

const opdiff::Plugin* opdiff_plugin() {
  static const opdiff::Plugin plugin{.name = "onednn",
                                     .make = opdiff::make_backend<opdiff::onednn::OneDnnBackend>};
  return &plugin;
}
