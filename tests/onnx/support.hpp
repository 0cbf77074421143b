#pragma once

#include "backend/pool.hpp"
#include "execute/check.hpp"
#include "io/onnx/onnx.hpp"
#include "tests/runner/run.hpp"
#include "trial/file_case.hpp"

namespace opdiff {

/// The trial that `runner check` makes of a model.
inline Trial trial_of(const OnnxModel& model, const OnnxRequest& request) {
  const OnnxGraph imported = model.import(request);
  ModelGraph graph{imported.graph, imported.node_names};
  for (const auto& [name, tensor] : request.inputs) graph.fills.emplace(name, given_fill(tensor));
  return model_case("model", {graph}).own_trials(Level::quick, 1).at(0);
}

/// The cpu backend, but it declines some ops, and `spoil` may change a program's first output.
class Meddler : public HostBackend {
 public:
  std::set<std::string> declined;
  std::function<void(const Graph&, std::span<float>)> spoil = [](auto&, auto) {};

  Description describe() const override { return cpu_.describe(); }

  Compiled compile(const Program& program) override {
    for (const Node& node : program.graph.nodes()) {
      if (declined.contains(node.name())) return Declined{"it has no " + node.name()};
    }
    Compiled compiled = cpu_.compile(program);
    if (std::holds_alternative<Declined>(compiled)) return compiled;
    return std::make_unique<Spoilt>(*this, program, std::move(std::get<0>(compiled)));
  }

 private:
  struct Spoilt : Executable {
    Spoilt(Meddler& owner, Program program, std::unique_ptr<Executable> inner)
        : owner(owner), program(std::move(program)), inner(std::move(inner)) {}

    void run(std::span<Buffer* const> buffers) override {
      inner->run(buffers);
      if (program.graph.type(program.graph.outputs()[0]).dtype != DType::f32) return;
      const auto& [layout, buffer] = program.outputs[0];
      auto* first = reinterpret_cast<float*>(memory(*buffers[buffer]).data()) + layout.offset;
      owner.spoil(program.graph, std::span(first, element_count(layout.shape)));
    }

    Meddler& owner;
    Program program;
    std::unique_ptr<Executable> inner;
  };

  Pool pool_;
  Backend& cpu_ = pool_.get("cpu");
};

}  // namespace opdiff
