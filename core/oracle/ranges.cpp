#include "oracle/ranges.hpp"

#include <cstring>

#include "platform/system.hpp"
#include "tensor/walk.hpp"

namespace opdiff {
namespace {

/// Copies what `view` picks. Rows go eight at a time, so that a transpose uses whole cache lines.
template <class T>
void copy_view(const T* from, const Layout& view, T* to) {
  const std::int64_t rank = std::ssize(view.shape);
  const std::int64_t columns = view.shape[rank - 1];
  const std::int64_t across = view.strides[rank - 1];
  const std::int64_t rows = view.shape[rank - 2];
  const std::int64_t down = view.strides[rank - 2];
  const Layout outer{sizes_of(view.shape, 0, rank - 2), sizes_of(view.strides, 0, rank - 2),
                     view.offset};
  const std::int64_t band = across > 1 && down < across ? 8 : 1;
  for_each_position(outer, [&](std::int64_t start) {
    for (std::int64_t top = 0; top < rows; top += band) {
      const std::int64_t bottom = std::min(top + band, rows);
      const std::int64_t stretch = band == 1 ? columns : 8;
      for (std::int64_t left = 0; left < columns; left += stretch) {
        const std::int64_t right = std::min(left + stretch, columns);
        for (std::int64_t i = top; i < bottom; ++i) {
          const T* row = from + start + (i * down);
          for (std::int64_t j = left; j < right; ++j) to[(i * columns) + j] = row[j * across];
        }
      }
    }
    to += rows * columns;
  });
}

}  // namespace

Elements::Elements(std::size_t size, Form form) : size_(size) {
  constexpr std::size_t line = 64;
  const std::size_t room = (size + (2 * widest_vector) - 1) / widest_vector * widest_vector;
  const std::size_t next = form == Form::points ? 0 : room;
  std::size_t bytes = ((room + (2 * next)) * sizeof(double)) + room + line;
  // The system would grant it, and then end the process.
  if (bytes > (64 << 20) && bytes > free_host_memory()) throw std::bad_alloc();
  const auto block = std::make_shared_for_overwrite<std::byte[]>(bytes);
  storage_ = {block, block.get()};
  void* start = block.get();
  auto* first = static_cast<double*>(std::align(line, bytes - line, start, bytes));
  planes_ = {first, first + next, first + (2 * next),
             reinterpret_cast<std::uint8_t*>(first + room + (2 * next))};
  seal();
}

Elements::Elements(const std::vector<Range>& ranges) : Elements(ranges.size(), Form::intervals) {
  const Planes planes = planes_;
  for (std::size_t i = 0; i < ranges.size(); ++i) planes.set(i, ranges[i]);
}

Elements Elements::numbers(std::size_t size) {
  Elements result(size, Form::points);
  std::memset(result.planes_.flags, 0, size);
  return result;
}

Elements Elements::zeros(std::size_t size) {
  Elements result = numbers(size);
  std::fill_n(result.planes_.value, size, 0.0);
  return result;
}

void Elements::seal() {
  for (double* plane : {planes_.value, planes_.low, planes_.high})
    std::fill_n(plane + size_, widest_vector, 1.0);
  std::memset(planes_.flags + size_, 0, widest_vector);
}

std::vector<Range> Elements::unpacked() const {
  std::vector<Range> ranges;
  ranges.reserve(size_);
  for (const Range range : *this) ranges.push_back(range);
  return ranges;
}

bool Elements::has_flag(std::uint8_t flag) const {
  std::uint64_t seen = 0;
  std::size_t i = 0;
  for (std::uint64_t eight = 0; i + sizeof eight <= size_; i += sizeof eight) {
    std::memcpy(&eight, planes_.flags + i, sizeof eight);
    seen |= eight;
  }
  for (; i < size_; ++i) seen |= planes_.flags[i];
  return (seen & (0x0101010101010101U * flag)) != 0;
}

Elements Elements::part(std::size_t first, std::size_t count) const {
  Elements result = *this;
  result.planes_ = planes_.from(first);
  result.size_ = count;
  return result;
}

Elements Elements::viewed(const Layout& view) const {
  const std::size_t count = element_count(view.shape);
  if (count == 0) return {0, form()};
  if (view.is_dense()) return part(view.offset, count);
  Layout merged = view;
  merge_axes({&merged, 1});
  if (merged.shape.size() == 1) {
    merged.shape.insert(merged.shape.begin(), 1);
    merged.strides.insert(merged.strides.begin(), 0);
  }
  Elements result(count, form());
  result.planes_.common_flags = planes_.common_flags;
  copy_view(planes_.value, merged, result.planes_.value);
  copy_view(planes_.flags, merged, result.planes_.flags);
  if (planes_.are_points()) return result;
  copy_view(planes_.low, merged, result.planes_.low);
  copy_view(planes_.high, merged, result.planes_.high);
  return result;
}

void Elements::assign(std::size_t first, const Elements& other) {
  const Planes& from = other.planes_;
  const Planes to = planes_.from(first);
  std::copy_n(from.value, other.size_, to.value);
  if (!to.are_points()) {
    std::copy_n(from.low, other.size_, to.low);
    std::copy_n(from.high, other.size_, to.high);
  }
  std::copy_n(from.flags, other.size_, to.flags);
  if (first == 0) planes_.common_flags = from.common_flags;
  if (from.common_flags == planes_.common_flags) return;
  for (std::size_t i = 0; i < first; ++i) planes_.flags[i] |= planes_.common_flags;
  for (std::size_t i = 0; i < other.size_; ++i) to.flags[i] |= from.common_flags;
  planes_.common_flags = 0;
}

}  // namespace opdiff
