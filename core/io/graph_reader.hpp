#pragma once

#include "io/json_reader.hpp"
#include "opdiff/fill.hpp"
#include "opdiff/graph.hpp"

namespace opdiff {

inline constexpr int graph_format = 1;

/// Throws `Error` with the nearest name if no built-in fill has this one.
Fill fill_named(const std::string& name);

/// A graph file, which makes a graph for any sizes of its symbolic dimensions.
class GraphFile {
 public:
  using Sizes = std::map<std::string, std::int64_t>;

  static constexpr std::size_t max_nodes = 10'000;
  static constexpr std::int64_t max_tensor_bytes = std::int64_t{1} << 30;
  static constexpr std::int64_t max_inner_elements = std::int64_t{1} << 34;

  explicit GraphFile(const std::filesystem::path& file) : GraphFile(JsonFile(file, graph_format)) {}
  explicit GraphFile(JsonFile json);

  /// The symbols in its inputs' shapes, each with the sizes that the file suggests.
  const std::map<std::string, Shape>& symbols() const { return symbols_; }
  /// The fills that the file asks for, by the input's name.
  const std::map<std::string, Fill>& fills() const { return fills_; }

  /// The inputs that are not constants, in the file's order.
  std::vector<std::string> inputs() const;
  /// The same, each with its axes' symbols: "" for a fixed size.
  std::map<std::string, std::vector<std::string>> input_symbols() const;
  std::vector<std::string> outputs() const;
  /// The outputs, and all else that the nodes make.
  std::vector<std::string> results() const;

  Graph build(const Sizes& sizes) const;

  /// What a graph is built from, with the names that the file gives.
  struct Named {
    Values inputs;
    std::map<std::string, Value> values;  ///< the inputs too
    std::vector<std::string> outputs;
  };
  Named build_named(const Sizes& sizes) const;

 private:
  JsonFile json_;
  std::map<std::string, Shape> symbols_;
  std::map<std::string, Fill> fills_;
};

}  // namespace opdiff
