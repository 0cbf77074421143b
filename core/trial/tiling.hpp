#pragma once

// A large trial is filled and judged a few rows at a time. The backend still gets it whole.

#include <functional>

#include "tensor/walk.hpp"
#include "trial/trial.hpp"

namespace opdiff {

/// Some rows of the first axis.
struct Tile {
  std::int64_t first = 0;
  std::int64_t rows = 0;
};

class Tiling {
 public:
  /// A single tile.
  Tiling() = default;
  /// A single tile, unless the trial is large and its rows do not depend on each other.
  explicit Tiling(const Trial& trial, std::int64_t elements_per_tile = 1 << 22);

  const std::vector<Tile>& tiles() const { return tiles_; }
  bool is_whole() const { return rows_ == 0; }
  /// Whether a tensor of this shape is cut. Each tile sees all of one that is not.
  bool splits(const Shape& shape) const { return rows_ > 0 && !shape.empty() && shape[0] == rows_; }

  Shape part(Shape shape, const Tile& tile) const;
  /// Of a dense tensor.
  Tensor part(const Tensor& tensor, const Tile& tile) const;
  /// Of the trial's graph, or of a piece of it.
  Graph part(const Graph& graph, const Tile& tile) const;
  /// Where the outputs of that part lie. Empty if it is the whole.
  std::vector<Position> positions(const Graph& graph, const Tile& tile) const;

 private:
  bool separable(const Graph& graph) const;

  std::int64_t rows_ = 0;
  std::vector<Tile> tiles_{Tile{}};
};

/// Gives a tensor's values, dense, one tile at a time.
using Source = std::function<Tensor(const Tile&)>;

}  // namespace opdiff
