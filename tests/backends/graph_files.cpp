#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fstream>

#include "backend/pool.hpp"
#include "execute/check.hpp"
#include "opdiff/graph_file.hpp"
#include "trial/covering.hpp"
#include "trial/file_case.hpp"

namespace opdiff {
namespace {

using Catch::Matchers::ContainsSubstring;

struct TemporaryFile {
  ~TemporaryFile() { std::filesystem::remove(path); }
  const std::filesystem::path& with(const std::string& text) const {
    std::ofstream(path) << text;
    return path;
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("opdiff-" + std::to_string(getpid()) + ".json");
};

bool same(const Graph& a, const Graph& b) {
  const auto same_input = [](const Graph::Input& x, const Graph::Input& y) {
    if (!x.constant || !y.constant) return !x.constant && !y.constant && x.name == y.name;
    return std::ranges::equal(x.constant->storage(), y.constant->storage());
  };
  const auto same_node = [](const Node& x, const Node& y) {
    return x.op == y.op && x.inputs == y.inputs && x.outputs == y.outputs &&
           x.attributes.entries() == y.attributes.entries();
  };
  return a.types() == b.types() && a.outputs() == b.outputs() &&
         std::ranges::equal(a.inputs(), b.inputs(), same_input) &&
         std::ranges::equal(a.nodes(), b.nodes(), same_node);
}

TEST_CASE_METHOD(TemporaryFile, "every kind of graph is saved and loaded unchanged") {
  const auto round_trip = [&](const Graph& graph) {
    save_graph(graph, path);
    return same(graph, load_graph(path));
  };
  for (std::size_t c = 0; c < catalogue().all().size(); ++c) {
    const std::vector<Trial> trials = trials_of(catalogue(), c, Level::quick, 1);
    if (trials.empty()) continue;
    CAPTURE(trials.front().id);
    CHECK(round_trip(trials.front().graph));
    CHECK(round_trip(trials.back().graph));
  }
  const Value x = input("v2 \"odd\"\n", DType::f64, {5});
  const std::array values{-0.0, not_a_number, -infinity, 0x1p-1074, 0.1};
  CHECK(round_trip(Graph({x}, {x * constant(Tensor(DType::f64, {5}, values)), x})));
  CHECK_FALSE(same(Graph({x}, {x + 1}), Graph({x}, {x + 2})));
}

std::string file_with(const std::string& nodes, const std::string& inputs = "") {
  return R"({"format": 1, "outputs": "y", "inputs": [{"name": "x", "shape": [2, 3]})" + inputs +
         R"(], "nodes": [)" + nodes + "]}";
}

TEST_CASE_METHOD(
    TemporaryFile,
    "nodes may come in any order, with comments, a byte order mark and numbers as operands") {
  const Graph graph = load_graph(with(
      "\xEF\xBB\xBF// mine\r\n" + file_with(R"({"op": "mul", "inputs": ["e", 0.5], "outputs": "y"},
      {"op": "exp", "inputs": "x", "outputs": "e"})")));
  const Value x = input("x", DType::f32, {2, 3});
  CHECK(same(graph, Graph({x}, {exp(x) * 0.5})));
}

TEST_CASE_METHOD(TemporaryFile, "a dtype may have its usual names, and backends see opdiff's") {
  const auto [name, dtype] = GENERATE(table<std::string, DType>({{"float32", DType::f32},
                                                                 {"FLOAT", DType::f32},
                                                                 {"F32", DType::f32},
                                                                 {"double", DType::f64},
                                                                 {"half", DType::f16},
                                                                 {"np.float16", DType::f16},
                                                                 {"torch.bfloat16", DType::bf16},
                                                                 {"float8_e4m3fn", DType::e4m3},
                                                                 {"F8_E5M2", DType::e5m2},
                                                                 {"int8", DType::i8},
                                                                 {"UInt8", DType::u8},
                                                                 {"int", DType::i32},
                                                                 {"int64", DType::i64},
                                                                 {"long", DType::i64},
                                                                 {"Bool", DType::boolean}}));
  const std::string stated = R"("dtype": ")" + name + R"("})";
  const Graph graph = load_graph(with(
      file_with(R"({"op": "cast", "inputs": "z", "outputs": "y", "attributes": {)" + stated + "}",
                R"(, {"name": "z", "shape": [], )" + stated)));
  CHECK(graph.type(1).dtype == dtype);
  CHECK(graph.nodes()[0].attributes.text("dtype") == to_string(dtype));
}

TEST_CASE_METHOD(TemporaryFile, "a bad file is refused with the place and the cause") {
  std::string many;
  for (int i = 0; i < 10'001; ++i) many += i == 0 ? "{}" : ",{}";
  const auto [text, message] = GENERATE_COPY(table<std::string, std::string>({
      {file_with(R"({"op": "sofmax", "inputs": "x", "outputs": "y"})"),
       "nodes[0].op: unknown op 'sofmax'; the nearest is 'softmax'"},
      {file_with(R"({"op": "softmax", "inputs": "x", "outputs": "y", "attributes": {"axes": 1}})"),
       "nodes[0].attributes: unknown softmax attribute 'axes'; the nearest is 'axis'"},
      {file_with(
           R"({"op": "softmax", "inputs": "x", "outputs": "y", "attributes": {"axis": 0.5}})"),
       "attributes.axis: it must be an integer"},
      {file_with(R"({"op": "softmax", "inputs": "x", "outputs": "y", "attributes": {"axis": 2}})"),
       "axis 2 is out of range"},
      {file_with(R"({"op": "matmul", "inputs": ["x", "x"], "outputs": "y"})"),
       "nodes[0]: matmul(f32[2x3], f32[2x3]): the inner sizes differ"},
      {file_with(
           R"({"op": "exp", "inputs": "z", "outputs": "y"}, {"op": "exp", "inputs": "y", "outputs": "z"})"),
       "there is a cycle"},
      {file_with(R"({"op": "exp", "inputs": "y", "outputs": "y"})"), "there is a cycle"},
      {file_with(R"({"op": "exp", "inputs": "xx", "outputs": "y"})"),
       "unknown value 'xx'; the nearest is 'x'"},
      {file_with(R"({"op": "exp", "inputs": "x", "outputs": "x"})"), "'x' is defined twice"},
      {file_with(R"({"op": "gather", "inputs": ["x", "i"], "outputs": "y"})",
                 R"(, {"name": "i", "dtype": "i32", "values": 2})"),
       "nodes[0].inputs[1]: index 2 is out of range"},
      {file_with("", R"(, {"name": "y", "shape": ["N"]})"),
       "inputs[1].shape[0]: the dimension 'N' has no size"},
      {file_with("", R"(, {"name": "y", "shape": [100000, 100000]})"),
       "larger than the limit of 1024 MiB"},
      {file_with("", R"(, {"name": "y", "shape": [-1]})"), "negative size"},
      {file_with(
           R"({"op": "pad", "inputs": "x", "outputs": "y", "attributes": {"before": [0, 1e12], "after": [0, 0]}})"),
       "the limit is"},
      {file_with(R"({"op": "gather", "inputs": ["x", "i"], "outputs": "y"})",
                 R"(, {"name": "i", "dtype": "i32", "shape": [4], "fill": [0, 5]})"),
       "index 5 is out of range"},
      {file_with(R"({"op": "add", "inputs": ["q", 300], "outputs": "y"})",
                 R"(, {"name": "q", "dtype": "u8", "shape": [4]})"),
       "300 is not a value of u8"},
      {file_with(many), "nodes: it is longer than the limit of 10000"},
      {std::string(100'000, '['), "nested more than 32 deep"},
      {R"({"format": 2})", "format: version 2 is not known here"},
      {R"({"format": 1, "format": 1})", "given twice"},
      {"{\n\"format\": 1,\n}", "line 3"},
      {"", "line 1"},
      {std::string("\xFF\xFE{\0\r\0\n\0}\0", 10), "it is in UTF-16"},
      {std::string("\xFE\xFF\0{\0}", 6), "it is in UTF-16"},
      {std::string("{\0}\0", 4), "it is in UTF-16"},
      {"{\n\"format\": -Infinity}", "line 2, column 12: JSON has no Infinity or NaN"},
      {R"({"format": [1, Infinity]})", R"(write "inf", "-inf" or "nan", in quotes)"},
      {R"({"format": NaN})", "JSON has no Infinity or NaN"},
      {file_with("", R"(, {"name": "y", "shape": [], "dtype": "complex64"})"),
       "inputs[1].dtype: unknown dtype 'complex64'; opdiff has f64, f32,"},
      {file_with("", R"(, {"name": "y", "shape": [], "dtype": ""})"), "unknown dtype ''"},
  }));
  CHECK_THROWS_WITH(load_graph(with(text)),
                    ContainsSubstring(path.string()) && ContainsSubstring(message));
}

/// Right node by node. Of a whole graph, it computes only a sine.
class BadFusion : public HostBackend {
 public:
  explicit BadFusion(Backend& inner) : inner_(inner) {}

  Description describe() const override { return inner_.describe(); }
  Compiled compile(const Program& given) override {
    if (given.graph.nodes().size() == 1) return inner_.compile(given);
    const Value x = input("x", DType::f32, given.graph.type(0).shape);
    return inner_.compile({Graph({x}, {sin(x)}), {given.inputs[0]}, given.outputs});
  }

 private:
  Backend& inner_;
};

TEST_CASE("a fused run too deep for its bound does not pass on the word of its nodes") {
  const Value x = input("x", DType::f32, {67});
  Value y = x;
  for (int i = 0; i < 60; ++i) y = sin(y * 3.7);
  const Trial trial = plain_trial({"deep"}, Graph({x}, {y}), Fill::normal);
  Pool pool;
  BadFusion bad(pool.get("cpu"));
  CHECK(check(trial, TestedBackend(pool.get("cpu"))).status == Status::pass);
  CHECK(check(trial, TestedBackend(bad)).status == Status::inconclusive);
}

/// It compiles once for all sizes, and may forget to take the new ones.
class Dynamic : public HostBackend {
 public:
  Dynamic(Backend& inner, bool stale) : inner_(inner), stale_(stale) {}

  Description describe() const override { return inner_.describe(); }
  Compiled compile(const Program& program) override {
    ++compilations;
    return std::make_unique<Kernel>(std::get<0>(inner_.compile(program)), stale_);
  }

  int compilations = 0;

 private:
  struct Kernel : Executable {
    Kernel(std::unique_ptr<Executable> made, bool is_stale)
        : inner(std::move(made)), stale(is_stale) {}
    void run(std::span<Buffer* const> buffers) override { inner->run(buffers); }
    bool resize(const Program& program) override { return stale || inner->resize(program); }
    std::unique_ptr<Executable> inner;
    bool stale;
  };

  Backend& inner_;
  bool stale_;
};

TEST_CASE_METHOD(TemporaryFile,
                 "a backend that compiles once runs several sizes from that compilation") {
  Cases cases;
  add_files(cases,
            {graph_case_file(
                with(R"({"format": 1, "inputs": [{"name": "x", "shape": ["N"]}], "outputs": "y",
      "nodes": [{"op": "exp", "inputs": "x", "outputs": "y"}]})"))},
            {{"N", {7, 33}}});
  const std::vector<Trial> trials = trials_of(cases, 0, Level::quick, 1);
  REQUIRE(std::ranges::count_if(trials, &Trial::twin_is_resized) == 2);
  const Trial& trial = *std::ranges::find_if(trials, &Trial::twin_is_resized);
  Pool pool;
  Dynamic honest(pool.get("cpu"), false);
  CHECK(check(trial, TestedBackend(honest)).status == Status::pass);
  CHECK(honest.compilations == 1);
  Dynamic stale(pool.get("cpu"), true);
  CHECK(check(trial, TestedBackend(stale)).status == Status::fail);
}

}  // namespace
}  // namespace opdiff
