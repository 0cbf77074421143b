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

char level_of(double ratio) {
  const auto below = [ratio](double level) { return level < ratio; };
  return static_cast<char>('0' + std::ranges::count_if(HeatMap::levels, below));
}

HeatMap blank_map(std::size_t output, const Shape& shape) {
  HeatMap map{output, shape};
  const std::int64_t columns = columns_of(shape);
  const std::int64_t rows = element_count(shape) / columns;
  while (cells_for(columns, map.cell_columns) > most_cells) map.cell_columns *= 2;
  while (cells_for(rows, map.cell_rows) > (columns == 1 ? most_cells_of_a_vector : most_cells))
    map.cell_rows *= 2;
  map.cells.resize(cells_for(rows, map.cell_rows),
                   std::string(cells_for(columns, map.cell_columns), HeatMap::unmeasured));
  return map;
}

}  // namespace

void merge_maps(std::vector<HeatMap>& maps, const std::vector<HeatMap>& others) {
  for (const HeatMap& other : others) {
    const auto map = std::ranges::find(maps, other.output, &HeatMap::output);
    if (map == maps.end()) {
      maps.push_back(other);
      continue;
    }
    for (std::size_t i = 0; i < other.cells.size(); ++i) raise_row(map->cells[i], other.cells[i]);
  }
}

HeatMap heat_map(std::size_t output, const Ranges& want, const Tensor& got,
                 const Position& position) {
  const std::vector<double> values = got.values();
  HeatMap map = blank_map(output, position.whole);
  const Layout layout = position.layout_of(want.shape);
  const std::int64_t columns = columns_of(map.shape);
  const std::int64_t length = want.shape.empty() ? 1 : want.shape.back();
  const std::int64_t size = size_of(want.dtype);
  const std::int64_t side = map.shape.size() > 1 ? map.cell_columns : map.cell_rows;
  for (std::int64_t i = 0; i < std::ssize(values);) {
    const std::int64_t at = layout.position(i);
    const std::int64_t along = map.shape.size() > 1 ? at % columns : at;
    const std::int64_t end = i + std::min(length - (i % length), side - (along % side));
    char& cell = map.cells[at / columns / map.cell_rows][at % columns / map.cell_columns];
    double worst = 0;
    for (; i < end; ++i) {
      const Range range = want.elements[i];
      worst = std::max(worst, ratio_of(range, values[i], range.accepts(values[i])));
      // In one byte, and in an integer, the poison is also an ordinary value.
      if (std::isnan(values[i]) && size > 1 &&
          is_output_poison(want.dtype, &got.storage()[i * size]))
        cell = HeatMap::unwritten;
    }
    cell = std::max(cell, level_of(worst));
  }
  return map;
}

}  // namespace opdiff
