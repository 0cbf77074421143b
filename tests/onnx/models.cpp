// Small models, written in ONNX's own text format.

#include <onnx/defs/parser.h>

#include <fmt/format.h>

#include "io/array.hpp"
#include "io/onnx/support.hpp"
#include "opdiff/graph_file.hpp"
#include "oracle/oracle.hpp"
#include "tensor/random.hpp"
#include "tests/onnx/support.hpp"

namespace opdiff {
namespace {

using Numbers = std::vector<double>;

onnx::ModelProto parsed(const std::string& text, int opset = 18) {
  onnx::ModelProto model;
  const std::string header =
      fmt::format(R"(<ir_version: 10, opset_import: ["": {}, "own": 1]>)", opset);
  const auto status = onnx::OnnxParser::Parse(model, (header + text).c_str());
  INFO(status.ErrorMessage());
  REQUIRE(status.IsOK());
  return model;
}

struct Folder : Scratch {
  OnnxModel save(const std::string& text, int opset = 18) {
    write("m.onnx", parsed(text, opset).SerializeAsString());
    return OnnxModel(folder / "m.onnx");
  }

  void save(const std::string& name, DType dtype, const Shape& shape, const Numbers& values) {
    write_npy(Tensor(dtype, shape, values), folder / name);
  }

  void refuses(const std::string& arguments, const std::vector<std::string>& words) {
    CHECK(run("runner check --backends cpu " + arguments) == 2);
    for (const std::string& word : words) CHECK_THAT(output, ContainsSubstring(word));
  }
};

const std::string embedding = R"(
  m (int64[batch, n] ids, float[3, 2] w) => (float[] y)
  <float[4, 3] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12.5}, int64[1] rest = {-1}> {
    [lookup] e = Gather(table, ids)
    [fc] h = MatMul(e, w)
    [weigh] p = Softmax(h)
    [squash] t = Tanh(h)
    s = Add(p, t)
    batch = Shape<end = 1>(ids)
    shape = Concat<axis = 0>(batch, rest)
    y = Reshape(s, shape)
  })";
const OnnxRequest two_by_five{.sizes = {{"batch", 2}, {"n", 5}}};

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
  f.save(R"(m (float[1, 1, 4, 4] x, uint16[1] u) => (float[] y) {
    [first] a = Asin(x)
    b = own.Fused(a)
    c = MaxPool<kernel_shape = [2, 2], dilations = [2, 1]>(b)
    d = Relu<slope = 0.1>(c)
    e = Cast<to = 8>(d)
    y = Asin(e)
  })");
  f.refuses("m.onnx", {"the op Asin, in 'first' (Asin) and 1 more", "the op own.Fused",
                       "'dilations' of MaxPool as 2,1", "'slope' of Relu", "the dtype STRING",
                       "the dtype UINT16, in input 'u'"});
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
  for (const auto& [op, rule] : onnx_import::all_rules())
    CHECK_THAT(page, ContainsSubstring(" " + op + ",") || ContainsSubstring(" " + op + " |"));
}

Numbers values_of(const OnnxModel& model, const Tensor& x) {
  const Graph graph = model.import({.inputs = {{"x", x}}}).graph;
  Numbers values;
  const std::vector<Ranges> results = evaluate(graph, std::vector{x}, {}, Sums::quick);
  for (const Range& range : results[0].elements) values.push_back(range.value);
  return values;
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

TEST_CASE("external data come from within the model's folder alone", "[models]") {
  Folder f;
  std::filesystem::create_directory(f.folder / "model");
  const std::array<float, 3> data{7, 1, 2};
  for (const char* name : {"model/w.bin", "outside.bin"})
    f.write(name, {reinterpret_cast<const char*>(data.data()), sizeof data});
  std::filesystem::create_symlink("../outside.bin", f.folder / "model/link.bin");
  const auto save = [&](const std::string& location, const std::string& offset) {
    const std::string text = fmt::format(
        R"(m (float[2] x) => (float[2] y) <float[2] w = ["location": "{}", "offset": "{}"]>
           {{y = Add(x, w)}})",
        location, offset);
    f.write("model/m.onnx", parsed(text).SerializeAsString());
  };
  save("w.bin", "4");
  CHECK(values_of(OnnxModel(f.folder / "model/m.onnx"), Tensor(DType::f32, {2}, Numbers{10, 20})) ==
        Numbers{11, 22});
  CHECK(f.run("cd model; runner check m.onnx --backends cpu") == 0);
  // The report cannot be written, so the journal stays.
  const std::string check = "runner check model/m.onnx --backends cpu ";
  CHECK(f.run(check + "--json r.json --html /dev/full") == 2);
  CHECK(f.run(check + "--json 1.json --shard 1/2") == 0);
  f.write("model/w.bin", std::string(sizeof data, '\0'));
  CHECK(f.run(check + "--json r.json --resume") == 2);
  CHECK_THAT(f.output, ContainsSubstring("other external weights"));
  CHECK(f.run(check + "--json 2.json --shard 2/2 && runner merge 1.json 2.json") == 2);
  CHECK_THAT(f.output, ContainsSubstring("other external weights"));
  for (const std::string& location : {std::string("../outside.bin"), std::string("link.bin"),
                                      (f.folder / "outside.bin").string(), std::string("none")}) {
    save(location, "4");
    f.refuses("model/m.onnx", {"model/m.onnx", "initializer 'w'", "within the model's folder"});
  }
  save("w.bin", "8");
  f.refuses("model/m.onnx", {"needs 8 bytes from 8 on", "has only 12"});
  save("w.bin", "-4");
  f.refuses("model/m.onnx", {"the offset '-4'"});
}

TEST_CASE("a model is read from Hugging Face's cache, whose links lead to one folder", "[models]") {
  Folder f;
  REQUIRE(f.run(R"(mkdir -p blobs snapshots/main/onnx other/blobs
                   printf 12345678 | tee blobs/data other/blobs/data secret
                   ln -s ../secret blobs/onward
                   cd snapshots/main/onnx
                   ln -s ../../../blobs/model m.onnx
                   ln -s ../../../blobs/data w.bin
                   ln -s ../../../blobs/onward onward.bin
                   ln -s ../../../other/blobs/data other.bin
                   ln -s ../../../secret secret.bin
                   ln -s ../../../blobs/absent absent.bin)") == 0);
  const std::string model = "snapshots/main/onnx/m.onnx";
  const auto save = [&](const std::string& location) {
    const std::string text = fmt::format(
        R"(m (float[2] x) => (float[2] y)
           <float[2] v = ["location": "{0}"], float[2] w = ["location": "{0}"]> {{y = Max(x, v, w)}})",
        location);
    f.write("blobs/model", parsed(text).SerializeAsString());
  };
  save("w.bin");
  CHECK(f.run("runner check --backends cpu " + model) == 0);
  CHECK(OnnxModel(f.folder / model).external_files() ==
        std::vector{std::filesystem::canonical(f.folder / "blobs/data")});
  // A model that is no link gives no reason to trust the folder.
  f.write("snapshots/main/onnx/copy.onnx", f.read(model));
  f.refuses("snapshots/main/onnx/copy.onnx", {"within the model's folder"});
  for (const char* location :
       {"onward.bin", "other.bin", "secret.bin", "absent.bin", "../../../blobs/data"}) {
    save(location);
    f.refuses(model, {location, "within the model's folder"});
  }
}

TEST_CASE("a file's extension may be in any letter case", "[models]") {
  Folder f;
  f.write("M.ONNX", parsed("m (float[1] x) => (float[1] y) {y = Abs(x)}").SerializeAsString());
  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(1);
  tensor.add_float_data(2);
  f.write("X.PB", tensor.SerializeAsString());
  CHECK(f.run("runner check M.ONNX --backends cpu --input x=X.PB") == 0);
  CHECK(f.run("runner judge M.ONNX --input x=X.PB --output y=X.PB") == 0);
}

/// The first output's ranges, for a model whose inputs are `x` and perhaps `n`. The model must also
/// pass on the cpu backend.
std::vector<Range> ranges_of(const std::string& text, const std::vector<Tensor>& inputs) {
  const OnnxModel model = Folder().save(text, 19);
  OnnxRequest request;
  for (const Tensor& tensor : inputs)
    request.inputs.emplace(request.inputs.empty() ? "x" : "n", tensor);
  Meddler cpu;
  const Result result = check(trial_of(model, request), TestedBackend(cpu));
  INFO(text << ": " << result.message);
  CHECK(result.status == Status::pass);
  std::vector<Range> ranges;
  const std::vector<Ranges> results =
      evaluate(model.import(request).graph, inputs, {}, Sums::proven);
  for (const Range& range : results[0].elements) ranges.push_back(range);
  return ranges;
}

/// For each element, the one result that passes. NaN if there are more.
Numbers only_results(const std::string& text, const std::vector<Tensor>& inputs) {
  Numbers values;
  for (const Range& range : ranges_of(text, inputs))
    values.push_back(range.is_point() ? range.low : not_a_number);
  return values;
}

Tensor list_of(DType dtype, const Numbers& values) { return {dtype, {std::ssize(values)}, values}; }

TEST_CASE("a cast between integers wraps", "[models]") {
  const auto cast_of = [](const char* from, const char* to, const Numbers& x) {
    return only_results(
        fmt::format("m ({0}[k] x) => ({1}[] y) <{1} like = {{0}}> {{y = CastLike(x, like)}}", from,
                    to),
        {list_of(parse_dtype(from), x)});
  };
  const Numbers x{200, 127, 128, -128, -129, 256, -1, 0x1p31 - 1, -0x1p31};
  for (const char* from : {"int32", "int64"}) {
    CHECK(cast_of(from, "int8", x) == Numbers{-56, 127, -128, -128, 127, 0, -1, -1, 0});
    CHECK(cast_of(from, "uint8", x) == Numbers{200, 127, 128, 128, 127, 0, 255, 255, 0});
  }
  CHECK(cast_of("uint8", "int8", {200, 127}) == Numbers{-56, 127});
  CHECK(cast_of("int8", "uint8", {-56, 127}) == Numbers{200, 127});
  CHECK(cast_of("int64", "int32", {0x1p31, -0x1p31 - 1, 0x1p53 - 1, 7}) ==
        Numbers{-0x1p31, 0x1p31 - 1, -1, 7});
  CHECK(cast_of("int32", "bool", {256, 0}) == Numbers{1, 0});

  Folder f;
  f.save("m (int32[1] x) => (int8[1] y) {y = Cast<to = 3>(x)}");
  f.save("x.npy", DType::i32, {1}, {200});
  for (const double y : {-56, 127}) {
    f.save("y.npy", DType::i8, {1}, {y});
    CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") == (y == -56 ? 0 : 1));
  }
  // The oracle holds this constant as 2^63, so it must not claim to know its low bits.
  f.save(
      "m (int32[1] x) => (int32[1] y) <int64[1] c = {9223372036854775807}>"
      "{t = Cast<to = 6>(c) y = Add(x, t)}");
  f.save("y.npy", DType::i32, {1}, {199});
  CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") != 1);
}

TEST_CASE("an index that is cast to a narrower integer is still filled as one", "[models]") {
  const OnnxModel model = Folder().save(
      "m (int64[50] ids, float[9] t) => (float[] y) {i = Cast<to = 6>(ids) y = Gather(t, i)}");
  CHECK(std::ranges::max(input_of(trial_of(model, {}), 0).values()) == 8);
}

TEST_CASE("an integer's power is exact", "[models]") {
  const auto power_of = [](const char* base, const Numbers& x, const char* exponent,
                           const Numbers& n) {
    return only_results(
        fmt::format("m ({0}[k] x, {1}[j] n) => ({0}[] y) {{y = Pow(x, n)}}", base, exponent),
        {list_of(parse_dtype(base), x), list_of(parse_dtype(exponent), n)});
  };
  for (const char* exponent : {"int64", "int8", "float"}) {
    CHECK(power_of("int64", {3, -3, 2, 0, 0, -1, -1, -1, 2, 1, 1e15}, exponent,
                   {30, 33, 52, 0, 64, 100, 101, -3, -1, -128, 1}) ==
          Numbers{205891132094649, -5559060566555523, 0x1p52, 1, 0, 1, -1, -1, 0, 1, 1e15});
    CHECK(power_of("int64", {3, -1}, exponent, {30}) == Numbers{205891132094649, 1});
    CHECK(power_of("int32", {3, 0}, exponent, {0}) == Numbers{1, 1});
  }
  CHECK(power_of("int32", {-2, 46340}, "int32", {31, 2}) == Numbers{-0x1p31, 2147395600});
  CHECK(power_of("int32", {10, 2}, "float", {0.5, 5}) == Numbers{3, 32});

  Folder f;
  f.save("m (int64[1] x) => (int64[1] y) <int64 n = {30}> {y = Pow(x, n)}");
  f.save("x.npy", DType::i64, {1}, {3});
  for (const int error : {0, 1}) {
    f.save("y.npy", DType::i64, {1}, {205891132094649.0 + error});
    CHECK(f.run("runner judge m.onnx --input x.npy --output y.npy") == error);
  }
}

TEST_CASE("a float's exponent is not rounded to f32", "[models]") {
  const std::vector<Range> whole =
      ranges_of("m (float[k] x, int64[k] n) => (float[] y) {y = Pow(x, n)}",
                {list_of(DType::f32, {-1, 3}), list_of(DType::i64, {0x1p24 + 1, 3})});
  CHECK((whole[0].accepts(-1) && !whole[0].accepts(1)));
  CHECK(whole[1].accepts(std::nextafter(27.0F, 28.0F)));  // the bound is still that of f32
  const double n = 120 + 3e-6;
  const Range real = ranges_of("m (float[k] x, double[k] n) => (float[] y) {y = Pow(x, n)}",
                               {list_of(DType::f32, {2}), list_of(DType::f64, {n})})[0];
  CHECK((real.accepts(static_cast<float>(std::exp2(n))) && !real.accepts(0x1p120)));
}

TEST_CASE("an integer reduction that goes through floats has one right result", "[models]") {
  const auto reduced = [](const char* op, const Numbers& x) {
    return only_results(fmt::format("m (int32[k] x) => (int32[] y) {{y = {}(x)}}", op),
                        {list_of(DType::i32, x)});
  };
  CHECK(reduced("ReduceL2", {3, 4}) == Numbers{5});
  CHECK(reduced("ReduceL2", {2, 2, 4}) == Numbers{4});
  CHECK(reduced("ReduceL2", {0}) == Numbers{0});
  CHECK(reduced("ReduceLogSumExp", {100, 1}) == Numbers{100});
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

TEST_CASE("a bad model or tensor file is refused with its cause", "[models]") {
  Folder f;
  const std::string whole = parsed(embedding).SerializeAsString();
  const std::map<std::string, std::string> causes{
      {"", "empty"},
      {whole.substr(0, whole.size() / 2), "cut short"},
      {"\x80\x04\x95 a pickle", "is not an ONNX"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"}};
  f.save(embedding);
  for (const auto& [bytes, cause] : causes) {
    f.write("bad.onnx", bytes);
    f.refuses("bad.onnx", {"bad.onnx", cause});
    f.write("bad.pb", bytes);
    f.refuses("m.onnx --input w=bad.pb", {"bad.pb", cause});
  }
  f.refuses("absent.onnx", {"absent.onnx", "No such file"});

  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.set_raw_data("four");
  tensor.add_dims(std::int64_t{1} << 40);
  f.write("bad.pb", tensor.SerializeAsString());
  f.refuses("m.onnx --input w=bad.pb", {"bad.pb", "but it holds 4"});
  tensor.set_dims(0, -1);
  f.write("bad.pb", tensor.SerializeAsString());
  f.refuses("m.onnx --input w=bad.pb", {"bad.pb", "negative"});
}

TEST_CASE("a damaged model is imported or refused, and nothing else", "[models]") {
  Folder f;
  const std::string whole = parsed(embedding).SerializeAsString();
  Random random(1);
  int refused = 0;
  for (int i = 0; i < 500; ++i) {
    std::string bytes = whole;
    bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(256));
    f.write("m.onnx", bytes);
    try {
      trial_of(OnnxModel(f.folder / "m.onnx"), two_by_five);
    } catch (const Error& error) {
      ++refused;
      CHECK_THAT(error.what(), ContainsSubstring("m.onnx: "));
    }
  }
  CHECK(refused > 100);
  CHECK(refused < 500);
}

}  // namespace
}  // namespace opdiff
