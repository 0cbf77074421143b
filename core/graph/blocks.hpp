#pragma once

// A large graph in blocks, so that no value in it, such as attention's scores, ever exists whole.

#include <functional>

#include "graph/cuts.hpp"

namespace opdiff {

struct GraphBlock {
  Graph graph;
  std::vector<Shape> origins;  ///< by value: where it starts in the whole

  /// Its share of a tensor that holds this value, dense.
  Tensor share_of(const Tensor& whole, ValueId value) const;
  /// `inputs` may leave out the graph's trailing constants.
  std::vector<Tensor> share_of(const std::vector<Tensor>& inputs) const;
};

/// The blocks depend on the graph alone. A small graph, or one without cuts, is a single block.
class Blocks {
 public:
  /// Enough for a matrix product's full speed, and few enough for the last cache.
  static constexpr double usual_elements = 1 << 18;

  /// Says whether a cut of a block's graph may be used.
  using Filter = std::function<bool(const Graph&, const GraphCut&)>;

  /// No value that a block computes has more than `elements`, if cuts can see to that without much
  /// work being done twice.
  explicit Blocks(const Graph& graph, Filter filter = {}, double elements = usual_elements);

  /// Of such blocks, the one that has this element of `value`, which is an output.
  static GraphBlock around(const Graph& graph, ValueId value, Shape element, double elements);

  std::size_t size() const { return paths_.size(); }
  GraphBlock operator[](std::size_t index) const;
  /// The elements of all the values of the largest block.
  double most_elements() const { return most_elements_; }

 private:
  struct Half {
    std::size_t cut;  ///< in `GraphCut::all_of`
    std::int64_t first;
    std::int64_t count;
  };

  Blocks() = default;

  /// Nothing if the graph stays as it is.
  std::optional<Half> first_half_of(const Graph& graph, const Footprint& footprint, bool is_whole,
                                    std::vector<GraphCut>& cuts) const;
  void divide(const Graph& graph, std::vector<Half>& path);
  std::optional<std::size_t> best_of(const Graph& graph, const std::vector<GraphCut>& cuts,
                                     std::int64_t shortest) const;

  Graph graph_;
  Filter filter_;
  double elements_ = 0;
  double most_elements_ = 0;
  std::vector<std::vector<Half>> paths_;
};

}  // namespace opdiff
