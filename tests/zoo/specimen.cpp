#include "tests/zoo/specimen.hpp"

#include "backend/pool.hpp"

namespace opdiff::zoo {
namespace {

class Launcher : public Executable {
 public:
  Launcher(const Specimen& specimen, Program program, Call call)
      : specimen_(specimen), program_(std::move(program)), call_(std::move(call)) {}

  void run(std::span<Buffer* const> buffers) override {
    const auto bound = [&](ValueId id, const Argument& argument) {
      return Array{program_.graph.type(id).dtype, argument.layout,
                   HostBackend::memory(*buffers[argument.buffer])};
    };
    Call call = call_;
    for (const Argument& input : program_.inputs) call.in.push_back(bound(call.in.size(), input));
    for (const Argument& output : program_.outputs) {
      call.out.push_back(bound(program_.graph.outputs()[call.out.size()], output));
    }
    specimen_.kernel(call);
    ++call_.launch;
  }

  std::string library() const override { return own_library; }

 private:
  const Specimen& specimen_;
  Program program_;
  Call call_;
};

class OneKernel : public HostBackend {
 public:
  OneKernel(const Specimen& specimen, bool faulty) : specimen_(specimen), faulty_(faulty) {}

  Description describe() const override {
    Description description;
    description.contract.flushes_subnormals = !specimen_.traits.keeps_subnormals;
    return description;
  }

  Compiled compile(const Program& program) override {
    const Traits& traits = specimen_.traits;
    const Graph& graph = program.graph;
    if (std::ranges::count(traits.dtypes, graph.type(0).dtype) == 0 &&
        is_float(graph.type(0).dtype))
      return Declined{"it has no kernels for this float"};
    const std::vector<std::string> own =
        traits.nodes.empty() ? std::vector{specimen_.op} : traits.nodes;
    std::vector<std::string> names;
    for (const Node& node : graph.nodes()) names.push_back(node.name());
    if (names == own) {
      if (std::ranges::count(traits.dtypes, graph.type(0).dtype) == 0)
        return Declined{"its kernel does not take this dtype"};
      const Attributes& a = graph.nodes()[0].attributes;
      const bool is_pool = names[0].find("_pool") != std::string::npos;
      if (!traits.takes(graph) || (is_pool && a.integers("dilation") != Shape{1, 1}))
        return Declined{"its kernel does not take these attributes"};
      return std::make_unique<Launcher>(
          specimen_, program, Call{.attributes = a, .faulty = faulty_, .threads = threads_});
    }
    if (own.size() == 1 && std::ranges::count(names, own[0]) > 0)
      return Declined{"its kernel runs alone"};
    static Pool pool;
    return pool.get("cpu").compile(program);
  }

  bool set_threads(int count) override {
    threads_ = std::max(count, 1);
    return specimen_.traits.has_threads;
  }

 private:
  const Specimen& specimen_;
  bool faulty_;
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<Backend> host_backend(const Specimen& specimen, bool faulty) {
  return std::make_unique<OneKernel>(specimen, faulty);
}

}  // namespace opdiff::zoo
