#pragma once

// Where the errors of a failure lie, for a report. A map is small, however large the output is.

#include <array>
#include <string>
#include <vector>

#include "oracle/ranges.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

/// Error over bound across one output, seen as a matrix: its last axis against all the others.
/// A cell holds the worst of a rectangle whose sides are powers of two.
struct HeatMap {
  /// Cell '0' is a ratio of at most the first of these, '1' of at most the second, and so on.
  static constexpr std::array<double, 8> levels{0.25, 0.5, 1, 2, 16, 1e3, 1e6, 0x1p1023};
  static constexpr char unmeasured = '.';  ///< in a tile where all is within the bound
  static constexpr char unbounded = '8';   ///< a wrong special value, or a miss of an exact one
  static constexpr char unwritten = '9';

  std::size_t output = 0;
  Shape shape;  ///< of the whole output
  std::int64_t cell_rows = 1;
  std::int64_t cell_columns = 1;
  std::vector<std::string> cells;
};

/// `got` is dense.
HeatMap heat_map(std::size_t output, const Ranges& want, const Tensor& got,
                 const Position& position);

/// Adds the maps of another tile.
void merge_maps(std::vector<HeatMap>& maps, const std::vector<HeatMap>& others);

}  // namespace opdiff
