#pragma once

// What wrong elements have in common: where they lie, and which way they err.

#include <string>

#include "oracle/ranges.hpp"

namespace opdiff {

/// Those of tiles combine.
struct Pattern {
  Shape first;  ///< on each axis, the first and the last place of a wrong element
  Shape last;
  double count = 0;
  double toward_zero = 0;
  double away_from_zero = 0;
  double errors_squared = 0;
  double errors_by_values = 0;
  double values_squared = 0;

  void merge(const Pattern& other);

  /// The share of the errors' energy that one factor on the right values explains.
  double explained_by_scale() const;
  /// Whether more of them err toward zero, or away from it, than chance explains.
  bool is_biased() const;
  /// Such as "rows 64 to 127", where that is no chance. Empty if they may be anywhere.
  std::string region(const Shape& shape) const;
  /// Lines that each start with a line break, or nothing.
  std::string text(const Shape& shape) const;
};

/// Of the elements that `want` rejects, or of all if it rejects none. `got` starts at `origin`.
Pattern pattern_of(const Ranges& want, std::span<const double> got, const Shape& origin);

}  // namespace opdiff
