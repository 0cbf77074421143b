// Importing a model, and checking it.

#include "io/onnx/support.hpp"
#include "opdiff/graph_file.hpp"
#include "tests/onnx/text.hpp"

namespace opdiff {
namespace {

void scale_output_of(Meddler& meddler, const std::string& op) {
  meddler.spoil = [op](const Graph& graph, std::span<float> y) {
    if (graph.nodes()[0].name() == op) y[0] *= 1.001F;
  };
}

TEST_CASE("shape arithmetic is folded, and indices are filled within their axis", "[models]") {
  const Trial trial = trial_of(Folder().save(embedding), two_by_five);
  CHECK(trial.node_names.size() == 6);
  CHECK(trial.graph.type(trial.graph.outputs()[0]).shape == Shape{2, 10});
  const Numbers ids = input_of(trial, 0).values();
  CHECK(std::ranges::min(ids) >= 0);
  CHECK(std::ranges::max(ids) > 1);
  CHECK(std::ranges::max(ids) < 4);
}

TEST_CASE("a failure names the model's node, also from within a definition", "[models]") {
  const Trial trial = trial_of(Folder().save(embedding), two_by_five);
  Meddler meddler;
  CHECK(check(trial, TestedBackend(meddler)).status == Status::pass);
  for (const auto& [op, node] :
       {std::pair{"matmul", "'fc' (MatMul)"}, std::pair{"exp", "'weigh' (Softmax)"},
        std::pair{"add", "the Add that makes 's'"}}) {
    scale_output_of(meddler, op);
    const Result result = check(trial, TestedBackend(meddler));
    CHECK(result.status == Status::fail);
    CHECK_THAT(result.message, ContainsSubstring(std::string("The first wrong node is ") + node));
  }
}

TEST_CASE("a fault that shows only when a model runs whole fails it", "[models]") {
  Meddler meddler;
  meddler.spoil = [](const Graph& graph, std::span<float> y) {
    if (graph.nodes().size() > 1) y[0] += 0.01F;
  };
  const Result result =
      check(trial_of(Folder().save(embedding), two_by_five), TestedBackend(meddler));
  CHECK(result.status == Status::fail);
  CHECK_THAT(result.message, ContainsSubstring("the fault is in running them together"));
}

TEST_CASE("a node's known failure excuses the whole run, but only if that node fails", "[models]") {
  const Trial trial = trial_of(Folder().save(embedding), two_by_five);
  const KnownIssue issue{
      .name = "alone",
      .allowances = {{.op = "matmul"}},
      .call = [](const Program&, const std::string& call) { return call.starts_with("matmul "); },
      .causes = {Cause::beyond_bound}};
  Meddler meddler;
  bool fails_alone = true;
  meddler.spoil = [&](const Graph& graph, std::span<float> y) {
    if (graph.nodes().size() > 1 || (fails_alone && graph.nodes()[0].name() == "matmul"))
      y[0] += 0.01F;
  };
  CHECK(check(trial, TestedBackend(meddler, {issue})).status == Status::known);
  fails_alone = false;
  CHECK(check(trial, TestedBackend(meddler, {issue})).status == Status::fail);
}

TEST_CASE("a declined node is skipped, and the others are still judged", "[models]") {
  Trial trial = trial_of(Folder().save(embedding), two_by_five);
  Meddler meddler;
  meddler.declined = {"gather", "exp"};
  Result result = check(trial, TestedBackend(meddler));
  CHECK(result.status == Status::partial);
  CHECK(result.route == Route::partial);
  REQUIRE(result.skipped.size() == 2);
  CHECK(result.skipped[0].node == "'lookup' (Gather)");
  CHECK(result.skipped[0].reason == "it has no gather");
  CHECK(result.skipped[1].node == "'weigh' (Softmax)");
  CHECK(result.values.empty());

  scale_output_of(meddler, "tanh");
  result = check(trial, TestedBackend(meddler));
  CHECK(result.status == Status::fail);
  CHECK_THAT(result.message, ContainsSubstring("'squash' (Tanh)"));

  // A tolerance judges only the outputs, which would be the oracle's own in part.
  Reference loose(trial, Tolerance{1, 1});
  CHECK(check(loose, TestedBackend(meddler)).status == Status::skip);
  trial.may_be_partial = false;
  CHECK(check(trial, TestedBackend(meddler)).status == Status::skip);
}

TEST_CASE("a model of which no node ran is a skip", "[models]") {
  const OnnxModel model = Folder().save("m (float[3] x) => (float[3] y) {t = Exp(x) y = Sin(t)}");
  Meddler meddler;
  meddler.declined = {"exp", "sin"};
  CHECK(check(trial_of(model, {}), TestedBackend(meddler)).status == Status::skip);
}

TEST_CASE("a large model is run in part too, tile by tile", "[models]") {
  const OnnxModel model =
      Folder().save("m (float[1100, 1000] x) => (float[] y) {t = Abs(x) y = Neg(t)}");
  Meddler meddler;
  meddler.declined = {"abs"};
  meddler.spoil = [](const Graph&, std::span<float> y) { y.back() *= 2; };
  const Trial trial = trial_of(model, {});
  CHECK_THAT(
      check(trial, TestedBackend(meddler)).message,
      ContainsSubstring("The worst, at [1099, 999]") &&
          ContainsSubstring(fmt::format("{:.9g}", -std::abs(input_of(trial, 0).at(1'099'999)))));
}

TEST_CASE("check takes sizes from --dim and values from --input", "[models]") {
  Folder f;
  f.save(embedding);
  CHECK(f.run("runner check m.onnx --backends cpu --dim batch=2 --dim n=1 --dim n=7") == 0);
  CHECK_THAT(f.output, ContainsSubstring("2 pass"));
  f.save("ids.npy", DType::i64, {1, 3}, {3, -1, 0});
  CHECK(f.run("runner check m.onnx --backends cpu,onednn --input ids=ids.npy --json r.json") == 3);
  CHECK_THAT(f.output, ContainsSubstring("'lookup' (Gather): oneDNN has no primitive for gather"));
  const nlohmann::json partial = f.report()["results"][1];
  CHECK(partial["id"] == "m/i64/1x3,3x2/normal/dense");
  CHECK(partial["route"] == "partial");
  CHECK(partial["skipped"][0]["node"] == "'lookup' (Gather)");

  f.refuses("m.onnx", {"m.onnx", "--dim batch=N --dim n=N"});
  f.refuses("m.onnx --dim m=3", {"unknown dimension 'm'"});
  f.refuses("m.onnx --input idz=ids.npy", {"ids.npy", "unknown input 'idz'"});
  f.refuses("m.onnx --input ids=ids.npy --dim n=4", {"ids.npy", "i64[1x3], and n is 4"});
  f.refuses("m.onnx --input w=ids.npy", {"ids.npy"});
  f.refuses("m.onnx --dim batch=100000 --dim n=100000", {"over the limit"});
  f.save("ids.npy", DType::i64, {1, 1}, {4});
  f.refuses("m.onnx --input ids=ids.npy", {"'lookup' (Gather)", "index 4 is out of range"});
}

TEST_CASE("an input that decides a shape must be given", "[models]") {
  Folder f;
  f.save("m (float[6] x, int64[2] s) => (float[] y) {t = Abs(s) y = Reshape(x, t)}");
  f.refuses("m.onnx", {"--input s=FILE"});
  f.save("s.npy", DType::i64, {2}, {-3, 2});
  CHECK(f.run("runner check m.onnx --backends cpu --input s=s.npy") == 0);
}

TEST_CASE("a graph file runs on the values given", "[models]") {
  Folder f;
  const Value x = input("x", DType::f32, {2});
  save_graph(Graph({x}, {-x}), f.folder / "g.json");
  f.save("x.npy", DType::f32, {2}, {0.25, 0.25});
  CHECK(f.run("runner check g.json --backends cpu --input x=x.npy --json r.json") == 0);
  const nlohmann::json result = f.report()["results"][0];
  CHECK(result["id"] == "g/f32/2/given/dense");
  CHECK(result["outputs"][0]["worst"]["got"] == -0.25);
}

TEST_CASE("all that is missing is listed at once", "[models]") {
  Folder f;
  f.save(R"(m (float[1, 1, 4, 4] x, complex64[1] u) => (float[] y) {
    [first] a = Det(x)
    b = own.Fused(a)
    c = GridSample<mode = "sinc">(b, b)
    d = Relu<slope = 0.1>(c)
    e = Cast<to = 8>(d)
    y = Det(e)
  })");
  f.refuses("m.onnx", {"the op Det, in 'first' (Det) and 1 more", "the op own.Fused",
                       "'mode' of GridSample as sinc", "'slope' of Relu", "the dtype STRING",
                       "the dtype COMPLEX64, in input 'u'"});
}

TEST_CASE("an attribute or an input that would have no effect is refused", "[models]") {
  Folder f;
  const auto refused = [&](const std::string& nodes, const std::string& why, int opset = 18) {
    f.write("m.onnx",
            parsed("m (float[2, 2] x) => (float[] y) <int64[1] a = {0}> {" + nodes + "}", opset)
                .SerializeAsString());
    f.refuses("m.onnx", {why});
  };
  refused("y = ReduceSum<axes = [1]>(x, a)", "attribute 'axes'");
  refused("y = Softmax(x, a)", "input 1");
  refused("y = Softmax<axis = 1.0>(x)", "wrong type");
  refused("y = Selu<beta = 1.0>(x)", "'beta' of Selu");
  refused("y = Clip<min = 0.0>(x)", "older than 11", 6);
  refused("y = Relu(x)", "knows up to", 1000);
  refused("y = Relu(z)", "its input 'z'");
  refused("y = Relu(y)", "its input 'y'");
}

TEST_CASE("the manual names every op that is imported", "[models]") {
  const std::string page = Folder().read(SOURCE "/docs/models.md");
  for (const auto& [name, rule] : onnx_import::all_rules()) {
    const std::string op = name.substr(name.rfind('.') + 1);
    CAPTURE(name);
    CHECK(std::min(page.find(" " + op + ","), page.find(" " + op + " |")) < page.size());
  }
}

TEST_CASE("an op means what its opset says", "[models]") {
  Folder f;
  const std::string text = "m (float[1, 2, 2] x) => (float[] y) {y = Softmax(x)}";
  const Tensor zeros(DType::f32, {1, 2, 2}, Numbers(4));
  CHECK(values_of(f.save(text, 11), zeros) == Numbers(4, 0.25));
  CHECK(values_of(f.save(text, 13), zeros) == Numbers(4, 0.5));
}

TEST_CASE("a model's own functions are inlined, within limits", "[models]") {
  Folder f;
  const std::string main = "m (float[1] x) => (float[1] y) {y = own.F0(x)}";
  const auto function = [](int number, const std::string& body) {
    return fmt::format(R"(<domain: "own", opset_import: ["": 18, "own": 1]> F{} (a) => (b) {{{}}})",
                       number, body);
  };
  const Tensor three(DType::f32, {1}, Numbers{3});
  CHECK(values_of(f.save(main + function(0, "b = Mul(a, a)")), three) == Numbers{9});
  CHECK_THROWS_AS(f.save(main + function(0, "b = own.F0(a)")), Error);
  std::string doubling = main + function(40, "b = Neg(a)");
  for (int i = 0; i < 40; ++i)
    doubling += function(i, fmt::format("t = own.F{0}(a) b = own.F{0}(t)", i + 1));
  CHECK_THROWS_WITH(f.save(doubling), ContainsSubstring("more than 1000000 nodes"));
}

TEST_CASE("ConvTranspose is refused where SAME padding would be negative", "[models]") {
  Folder f;
  const auto save = [&](const std::string& attributes) {
    return f.save(
        "m (float[1, 1, 2] x) => (float[] y) <float[1, 1, 1] w = {1}>"
        "{y = ConvTranspose<strides = [2], " +
        attributes + ">(x, w)}");
  };
  for (const std::string mode : {"SAME_UPPER", "SAME_LOWER"}) {
    save("auto_pad = \"" + mode + "\"");
    f.refuses("m.onnx", {mode, "a kernel smaller than its stride"});
  }
  CHECK(values_of(save(R"(auto_pad = "SAME_UPPER", output_padding = [1])"),
                  Tensor(DType::f32, {1, 1, 2}, Numbers{1, 2})) == Numbers{1, 0, 2, 0});
}

}  // namespace
}  // namespace opdiff
