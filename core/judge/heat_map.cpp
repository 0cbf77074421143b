#include "judge/heat_map.hpp"

#include "judge/statistics.hpp"
#include "tensor/poison.hpp"

namespace opdiff {
namespace {

/// A little over 64, so that a size just past a power of two keeps its detail.
constexpr std::int64_t most_cells = 72;
constexpr std::int64_t most_cells_of_a_vector = 1100;

std::int64_t cells_for(std::int64_t size, std::int64_t side) { return (size + side - 1) / side; }
std::int64_t columns_of(const Shape& shape) { return shape.size() > 1 ? shape.back() : 1; }

void raise_row(std::string& row, const std::string& other) {
  std::ranges::transform(row, other, row.begin(), [](char a, char b) { return std::max(a, b); });
}

char level_of(const Range& want, double got) {
  const double ratio = ratio_of(want, got, want.accepts(got));
  const auto below = [ratio](double level) { return level < ratio; };
  return static_cast<char>('0' + std::ranges::count_if(HeatMap::levels, below));
}

}  // namespace

void HeatMap::cover(std::int64_t elements) {
  if (!shape.empty()) shape[0] = std::max(shape[0], elements / (element_count(shape) / shape[0]));
  const std::int64_t columns = columns_of(shape);
  const std::int64_t rows = element_count(shape) / columns;
  while (cells_for(columns, cell_columns) > most_cells) cell_columns *= 2;
  while (cells_for(rows, cell_rows) > (columns == 1 ? most_cells_of_a_vector : most_cells)) {
    cell_rows *= 2;
    std::vector<std::string> halved;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (i % 2 == 0) halved.push_back(cells[i]);
      raise_row(halved.back(), cells[i]);
    }
    cells = std::move(halved);
  }
  cells.resize(cells_for(rows, cell_rows),
               std::string(cells_for(columns, cell_columns), unmeasured));
}

void merge_maps(std::vector<HeatMap>& maps, const std::vector<HeatMap>& others) {
  for (const HeatMap& other : others) {
    const auto map = std::ranges::find(maps, other.output, &HeatMap::output);
    if (map == maps.end()) {
      maps.push_back(other);
      continue;
    }
    map->cover(element_count(other.shape));
    for (std::int64_t i = 0; i < std::ssize(other.cells); ++i)
      raise_row(map->cells[i * other.cell_rows / map->cell_rows], other.cells[i]);
  }
}

HeatMap heat_map(std::size_t output, const Ranges& want, const Tensor& got,
                 std::int64_t first_row) {
  const std::vector<double> values = got.values();
  const std::int64_t count = std::ssize(values);
  const std::int64_t before = want.shape.empty() ? 0 : first_row * (count / want.shape[0]);
  HeatMap map{output, want.shape};
  map.cover(before + count);
  const std::int64_t columns = columns_of(map.shape);
  const std::int64_t size = size_of(want.dtype);
  const int shift = std::countr_zero(static_cast<std::uint64_t>(map.cell_columns));
  for (std::int64_t first = 0; first < count; first += columns) {
    std::string& row = map.cells[(before + first) / columns / map.cell_rows];
    for (std::int64_t i = first; i < first + columns; ++i) {
      // In one byte, and in an integer, the poison is also an ordinary value.
      const bool poisoned = std::isnan(values[i]) && size > 1 &&
                            is_output_poison(want.dtype, &got.storage()[i * size]);
      char& cell = row[(i - first) >> shift];
      cell = std::max(cell, poisoned ? HeatMap::unwritten : level_of(want.elements[i], values[i]));
    }
  }
  return map;
}

}  // namespace opdiff
