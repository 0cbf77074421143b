// The known issues that ship must not hide a new fault in a call that the library gets right.

#include <catch2/catch_test_macros.hpp>

#include "backend/pool.hpp"
#include "execute/check.hpp"
#include "opdiff/ops.hpp"

namespace opdiff {
namespace {

/// Another backend, with each element of its first f32 output overwritten.
class Overwriter : public Backend {
 public:
  explicit Overwriter(Backend& inner) : inner_(inner) {}

  Description describe() const override { return inner_.describe(); }
  std::unique_ptr<Buffer> allocate(int device, std::size_t bytes) override {
    return inner_.allocate(device, bytes);
  }
  void write(Buffer& to, std::size_t offset, std::span<const std::byte> bytes) override {
    inner_.write(to, offset, bytes);
  }
  void read(Buffer& from, std::size_t offset, std::span<std::byte> bytes) override {
    inner_.read(from, offset, bytes);
  }
  Compiled compile(const Program& program) override {
    Compiled compiled = inner_.compile(program);
    if (std::holds_alternative<Declined>(compiled)) return compiled;
    return std::make_unique<Overwritten>(inner_, program.outputs[0],
                                         std::move(std::get<0>(compiled)));
  }

 private:
  struct Overwritten : Executable {
    Overwritten(Backend& backend, Argument output, std::unique_ptr<Executable> inner)
        : backend(backend), output(std::move(output)), inner(std::move(inner)) {}

    void run(std::span<Buffer* const> buffers) override {
      inner->run(buffers);
      const std::vector<float> wrong(element_count(output.layout.shape), 777);
      backend.write(*buffers[output.buffer], output.layout.offset * sizeof(float),
                    std::as_bytes(std::span(wrong)));
    }
    std::string library() const override { return inner->library(); }

    Backend& backend;
    Argument output;
    std::unique_ptr<Executable> inner;
  };

  Backend& inner_;
};

Graph call_of(const char* op, const std::vector<Shape>& shapes, const Attributes& attributes = {}) {
  Values inputs;
  for (const Shape& shape : shapes) inputs.push_back(input("x", DType::f32, shape));
  return {inputs, call_all(op, inputs, attributes)};
}

TEST_CASE("no entry excuses a dense call that oneDNN gets right") {
  Pool pool;
  Backend* onednn = nullptr;
  try {
    onednn = &pool.get("onednn");
  } catch (const Unavailable& why) {
    SKIP(why.what());
  }
  const std::vector<KnownIssue> known = issues_for(
      read_known_issues(SOURCE "/backends/onednn/known.json"), "onednn", onednn->describe());
  Overwriter spoilt(*onednn);
  for (const Graph& graph :
       {call_of("mul", {{2, 8, 1, 64}, {2, 8, 1, 64}}), call_of("add", {{2, 8, 1, 64}, {64}}),
        call_of("add", {{4, 1, 9}, {1, 1, 9}}), call_of("softmax", {{5, 1}}),
        call_of("conv2d_grad_data", {{1, 4, 3, 3}, {4, 2, 3, 3}},
                {{"groups", 2}, {"image", Shape{5, 5}}})}) {
    CAPTURE(graph.nodes()[0].name());
    const Trial trial = plain_trial({"dense"}, graph, Fill::normal);
    CHECK(check(trial, TestedBackend(*onednn, known)).status == Status::pass);
    CHECK(check(trial, TestedBackend(spoilt, known)).status == Status::fail);
  }
}

}  // namespace
}  // namespace opdiff
