#include "judge/blindness.hpp"

#include "oracle/steps.hpp"

namespace opdiff {

Sizes::Sizes(const Elements& want, DType dtype, const Shape& shape)
    : values_(want.planes().value),
      length_(std::max<std::size_t>(
          shape.empty() ? 1 : std::min<std::size_t>(shape.back(), want.size()), 1)),
      floor_(is_float(dtype)
                 ? (4 * format_of(compute_type(dtype)).least_normal) + (2 * format_of(dtype).ulp(0))
                 : 0) {
  rms_.reserve((want.size() / length_) + 1);
  for (std::size_t first = 0; first < want.size(); first += length_) {
    const std::span row(values_ + first, std::min(length_, want.size() - first));
    std::array<double, 4> sums{};
    for (std::size_t i = 0; i < row.size(); ++i) sums[i % 4] += row[i] * row[i];
    double norm = std::sqrt(sums[0] + sums[1] + sums[2] + sums[3]);
    if (!(norm < infinity && norm > 0x1p-400)) {
      norm = 0;
      for (const double x : row) norm = std::isfinite(x) && x != 0 ? std::hypot(norm, x) : norm;
    }
    rms_.push_back(norm / std::sqrt(static_cast<double>(row.size())));
  }
}

double Sizes::least_rms(std::size_t first, std::size_t count) const {
  const std::size_t top = first / length_;
  return std::ranges::min(std::span(rms_).subspan(top, ((first + count - 1) / length_) - top + 1));
}

bool is_too_wide(const Range& want, double size, const Format& format) {
  if (!(want.low < want.high)) return false;
  if (format.precision == 0) return want.high - want.low >= size;
  // Overflow is a jump too: near it, an infinity and the largest numbers are all right.
  if (std::abs(want.value) > format.largest / 2)
    return !(std::min(std::abs(want.low), std::abs(want.high)) > format.largest / 4 &&
             want.low * want.high > 0);
  return !(want.high - want.low <= size);
}

double resolution_of(const Range& want, const Format& format) {
  const double size = std::abs(want.value);
  if (!(size > 0 && size <= format.largest) || !want.has_numbers()) return infinity;
  return std::min(std::max(want.radius(), format.ulp(size) / 2) / size,
                  std::numeric_limits<double>::max());
}

void count_blind_elements(const Ranges& want, const Tensor& got,
                          const std::function<bool(std::size_t, double)>& stays_blind,
                          Power& power) {
  const Format& format = format_of(want.dtype);
  const Sizes sizes(want.elements, want.dtype, want.shape);
  std::optional<double> rms;
  power.furthest = 0;
  power.blind = power.astray = 0;
  for (std::size_t first = 0; first < want.elements.size(); first += sizes.length()) {
    const double least = sizes.least_rms(first, 1);
    for (std::size_t i = first; i < first + sizes.length(); ++i) {
      const Range range = want.elements[i];
      if (range.high - range.low < least && std::abs(range.value) <= format.largest / 2) continue;
      const double size = sizes.of(i);
      if (!is_too_wide(range, size, format)) continue;
      const double x = decode(want.dtype, &got.storage()[i * format.bytes]);
      if (is_right(range.value, x, format) || !stays_blind(i, size)) continue;
      ++power.blind;
      const double error = std::abs(x - range.value);
      if (error <= size / 2 || !(std::abs(range.value) <= format.largest)) continue;
      if (!rms) rms = rms_of(want.elements);
      power.squares = *rms * *rms * static_cast<double>(want.elements.size());
      power.furthest = std::isnan(error) ? infinity : std::max(power.furthest, error);
      power.astray += error <= sharp_share * *rms ? 0 : 1;
    }
  }
}

}  // namespace opdiff
