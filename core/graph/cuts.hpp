#pragma once

// The directions in which a graph falls into parts that do not depend on each other: batches,
// heads, rows of queries, a product's rows and its columns.

#include "opdiff/graph.hpp"

namespace opdiff {

/// How much a graph holds, with the values inside its definitions.
struct Footprint {
  double elements = 0;  ///< of all values together
  double largest = 0;   ///< of those that are computed, and not just moved or converted
};

Footprint footprint_of(const Graph& graph);

/// One direction. It runs along one axis of each output. A value without it is whole in each part.
class GraphCut {
 public:
  /// In the order of the first output's axes.
  static std::vector<GraphCut> all_of(const Graph& graph);

  /// How many parts there may be. Each axis that is cut is a multiple of this.
  std::int64_t length() const { return length_; }
  /// -1 for a value that is whole.
  int axis_of(ValueId value) const { return axes_[value]; }

  /// The graph for `count` of the parts, from `first` on. A composite keeps its attributes, which
  /// may speak of the whole, so only its definition says what it computes.
  Graph part(std::int64_t first, std::int64_t count) const;
  /// The elements of all the values of such a graph.
  double elements(std::int64_t count) const;

 private:
  Graph part_of(const Graph& graph, std::size_t& next, std::int64_t first,
                std::int64_t count) const;

  Graph graph_;
  std::int64_t length_ = 0;
  std::vector<std::int8_t> axes_;  ///< of the graph's values, and then of each definition's
  double cut_elements_ = 0;
  double whole_elements_ = 0;
};

}  // namespace opdiff
