#pragma once

#include <opdiff/backend.hpp>

class AddOrMultiply : public opdiff::Executable {
 public:
  explicit AddOrMultiply(opdiff::Program program) : program_(std::move(program)) {}

  void run(std::span<opdiff::Buffer* const> buffers) override {
    const opdiff::Node& node = program_.graph.nodes()[0];
    const opdiff::Argument& out = program_.outputs[0];
    const auto at = [&](const opdiff::Argument& x, std::int64_t index) -> float& {
      std::byte* memory = opdiff::HostBackend::memory(*buffers[x.buffer]).data();
      const opdiff::Layout layout = x.layout.broadcast_to(out.layout.shape);
      return reinterpret_cast<float*>(memory)[layout.position(index)];
    };
    for (std::int64_t i = 0; i < opdiff::element_count(out.layout.shape); ++i) {
      const float a = at(program_.inputs[node.inputs[0]], i);
      const float b = at(program_.inputs[node.inputs[1]], i);
      at(out, i) = node.name() == "add" ? a + b : a * b;
    }
  }

 private:
  opdiff::Program program_;
};

class MyBackend : public opdiff::HostBackend {
 public:
  opdiff::Description describe() const override { return {.version = "1.0"}; }

  opdiff::Compiled compile(const opdiff::Program& program) override {
    if (program.graph.nodes().size() != 1) return opdiff::Declined{"one node at a time"};
    const std::string& op = program.graph.nodes()[0].name();
    if (op != "add" && op != "mul") return opdiff::Declined{"no kernel for " + op};
    if (program.graph.type(0).dtype != opdiff::DType::f32) return opdiff::Declined{"only f32"};
    return std::make_unique<AddOrMultiply>(program);
  }
};
