// The cpu backend with one planted fault, and an op of its own. FLAWED_FIXED=1 mends it.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backend/pool.hpp"
#include "graph/rebuild.hpp"
#include "opdiff/composite.hpp"

namespace opdiff {
namespace {

/// Spoils the last element of the first output.
class Spoiler : public Executable {
 public:
  Spoiler(std::unique_ptr<Executable> inner, const Program& program)
      : inner_(std::move(inner)),
        output_(program.outputs[0]),
        dtype_(program.graph.type(program.graph.outputs()[0]).dtype) {}

  void run(std::span<Buffer* const> buffers) override {
    inner_->run(buffers);
    const std::int64_t last = output_.layout.position(element_count(output_.layout.shape) - 1);
    std::byte* place = &HostBackend::memory(*buffers[output_.buffer])[last * size_of(dtype_)];
    encode(dtype_, decode(dtype_, place) > 0 ? 0 : 100, place);
  }

 private:
  std::unique_ptr<Executable> inner_;
  Argument output_;
  DType dtype_;
};

void read_b_as_dense(Program& program) {
  for (const Node& node : program.graph.nodes()) {
    if (node.name() != "matmul" || node.inputs[1] >= program.inputs.size()) continue;
    Layout& b = program.inputs[node.inputs[1]].layout;
    const std::size_t rank = b.shape.size();
    if (b.strides[rank - 2] == 1 && b.strides[rank - 1] > 1)
      b.strides = Layout::dense(b.shape).strides;
  }
}

/// A product that follows a sum becomes another sum.
void fuse_wrongly(Graph& graph) {
  const Values inputs = sources_of(graph);
  Values sums;
  const Values values = replay(graph, inputs, [&](const Node& node, const Values& operands) {
    const auto is_first = [&](const Value& sum) { return sum.is(operands[0]); };
    const bool fused = node.name() == "mul" && std::ranges::any_of(sums, is_first);
    Values results = fused ? call_all("add", operands) : same_node(node, operands);
    if (node.name() == "add") sums.push_back(results[0]);
    return results;
  });
  graph = Graph(inputs, picked(values, graph.outputs()));
}

class Flawed : public HostBackend {
 public:
  explicit Flawed(const BackendOptions& options)
      : inner_(pool_.get("cpu")),
        fault_(std::getenv("FLAWED_FIXED") != nullptr ? "none" : options.settings.at("fault")) {}

  Description describe() const override {
    Description description = inner_.describe();
    description.contract = {.flushes_subnormals = false};
    return description;
  }

  Compiled compile(const Program& given) override {
    Program program = given;
    const Graph& graph = given.graph;
    const Node& first = graph.nodes()[0];
    const auto has = [&](const char* op, std::int64_t least) {
      return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
        return node.name() == op && element_count(graph.type(node.outputs[0]).shape) >= least;
      });
    };
    const bool one_by_one =
        fault_ == "tail" || fault_ == "two" || fault_ == "own" || fault_ == "stale";
    if (fault_ == "decline" || (one_by_one && graph.nodes().size() > 1))
      return Declined{"it was told to"};
    if (fault_ == "transposed") read_b_as_dense(program);
    if (fault_ == "fused") fuse_wrongly(program.graph);
    if (fault_ == "crash" && (has("sin", 5) || has("ceil", 1))) std::abort();
    if (fault_ == "hang" && has("cumsum", 3)) pause();
    if (fault_ == "error" && has("exp", 6))
      throw std::runtime_error("no room for " + std::to_string(graph.types().size()) + " values");
    if (fault_ == "own" && has("twice_sin", 1)) program.graph = *first.definition;
    if (program.graph.inputs().size() != program.inputs.size()) return Declined{"it has constants"};

    Compiled compiled = inner_.compile(program);
    auto* executable = std::get_if<std::unique_ptr<Executable>>(&compiled);
    if (executable == nullptr) return compiled;
    const std::int64_t count = element_count(graph.type(graph.outputs()[0]).shape);
    if ((fault_ == "tail" && count > 8 && count % 8 != 0 && first.inputs.size() <= 2 &&
         graph.type(0) == graph.type(first.outputs[0]) && first.attributes.entries().empty()) ||
        (fault_ == "two" && (has("exp", 1) || has("sum", 2))) ||
        (fault_ == "own" && has("twice_sin", 1)) ||
        (fault_ == "stale" && ++programs_ > 2000 && has("add", 1))) {
      return std::make_unique<Spoiler>(std::move(*executable), given);
    }
    return compiled;
  }

 private:
  Pool pool_;
  Backend& inner_;
  std::string fault_;
  int programs_ = 0;
};

}  // namespace
}  // namespace opdiff

const opdiff::Plugin* opdiff_plugin() {
  using namespace opdiff;
  static const Plugin plugin = [] {
    define_op({.name = "twice_sin", .elementwise = true, .define = [](const Values& in, auto&) {
                 const Value y = sin(in[0]);
                 return Values{y + y};
               }});
    return Plugin{.name = "flawed",
                  .make = make_backend<Flawed>,
                  .settings = {{"fault",
                                {"transposed", "fused", "tail", "two", "own", "crash", "hang",
                                 "error", "stale", "decline", "none"}}}};
  }();
  return &plugin;
}
