// ONNX Runtime on a user's own model, and on graphs that are written as models.

#include "tests/onnx/text.hpp"

namespace opdiff {
namespace {

/// The library's layer norm cancels where the mean is large.
constexpr const char* shifted_norm = R"(m (float[4, 256] x, float[256] gamma) => (float[4, 256] y)
    <float shift = {%}, float two = {2}, float epsilon = {1e-5}> {
  shifted = Add(x, shift)
  mean = ReduceMean <axes = [-1]> (shifted)
  centred = Sub(shifted, mean)
  squares = Pow(centred, two)
  variance = ReduceMean <axes = [-1]> (squares)
  padded = Add(variance, epsilon)
  deviation = Sqrt(padded)
  unit = Div(centred, deviation)
  scaled = Mul(unit, gamma)
  normed = Add(scaled, gamma)
  y = Neg(normed)
})";

void save_norm(Folder& folder, const std::string& shift) {
  std::string text = shifted_norm;
  folder.save(text.replace(text.find('%'), 1, shift), 17);
}

TEST_CASE("a fault of a fusion is found, and names the fused node and the model's own") {
  Folder folder;
  const std::string check = "runner check m.onnx --backends onnxruntime";
  save_norm(folder, "0.5");
  CHECK(folder.run(check) == 0);
  save_norm(folder, "3000");
  CHECK(folder.run(check) == 1);
  CHECK_THAT(folder.output, ContainsSubstring("(LayerNormalization). In the model, that is") &&
                                ContainsSubstring("the ReduceMean that") &&
                                !ContainsSubstring("the Neg"));
  CHECK(folder.run(check + " --set onnxruntime.optimisation=none") == 0);
}

TEST_CASE("a saved failure has a model for the library's maintainers") {
  Scratch scratch;
  CHECK(scratch.run("runner --backends onnxruntime --no-known --filter 'elu/f32/*/tiny/dense' "
                    "--out bugs") == 1);
  CHECK_THAT(scratch.output, ContainsSubstring("ONNX Runtime, on copies"));
  CHECK(scratch.run("runner check bugs/*/model.onnx --backends cpu") == 0);
}

TEST_CASE("a library that works on copies passes no view, and the summary says why") {
  Scratch scratch;
  CHECK(scratch.run("runner --backends onnxruntime --filter 'add/f32/*' --tags view") == 3);
  CHECK_THAT(scratch.output, ContainsSubstring("it works on copies, so it takes no views"));
}

TEST_CASE("public models get conclusive verdicts", "[public]") {
  if (!std::filesystem::exists(DATA "/exported")) SKIP("./run tests slow exports them");
  Scratch scratch;
  const auto check = [&](const std::string& model, const std::string& inputs) {
    return scratch.run(
        fmt::format("runner check '{0}/{1}.onnx' --input '{0}/{2}.npz' --backends onnxruntime",
                    DATA "/exported", model, inputs));
  };
  for (const char* model : {"minilm", "resnet18", "gpt2", "smollm2"})
    CHECK(check(model, model) == 0);
  if (scratch.run("grep -q vnni /proc/cpuinfo") == 0) return;
  CHECK(check("minilm_int8", "minilm") == 1);
  CHECK_THAT(scratch.output,
             ContainsSubstring("wrong node is '/encoder/layer.4/attention/output/dense/MatMul"));
}

}  // namespace
}  // namespace opdiff
