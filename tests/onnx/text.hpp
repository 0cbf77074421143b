#pragma once

// Small models, written in ONNX's own text format.

#include <onnx/defs/parser.h>

#include <fmt/format.h>

#include "io/array.hpp"
#include "oracle/oracle.hpp"
#include "tests/onnx/support.hpp"

namespace opdiff {

using Numbers = std::vector<double>;

inline onnx::ModelProto parsed(const std::string& text, int opset = 18) {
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

inline const std::string embedding = R"(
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
inline const OnnxRequest two_by_five{.sizes = {{"batch", 2}, {"n", 5}}};

inline Numbers values_of(const OnnxModel& model, const Tensor& x) {
  const Graph graph = model.import({.inputs = {{"x", x}}}).graph;
  Numbers values;
  const std::vector<Ranges> results = evaluate(graph, std::vector{x}, {}, Sums::quick);
  for (const Range& range : results[0].elements) values.push_back(range.value);
  return values;
}

}  // namespace opdiff
