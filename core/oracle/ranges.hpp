#pragma once

// Many ranges, stored for vector code: one array for each field.

#include <array>

#include "oracle/range.hpp"

namespace opdiff {

/// The most numbers in a vector.
inline constexpr std::size_t widest_vector = 8;

/// The arrays of some ranges. A whole vector may be read, or written, at the last of them.
struct Planes {
  static constexpr std::uint8_t nan_flag = 1;
  static constexpr std::uint8_t free_flag = 2;
  /// Without it, the range has no NaN, and both ends are within the normal numbers of f32.
  static constexpr std::uint8_t unusual_flag = 4;
  static constexpr double least_usual = 0x1p-126;
  static constexpr double largest_usual = 0x1p128;

  double* value = nullptr;
  double* low = nullptr;  ///< for points, `low` and `high` are `value` itself
  double* high = nullptr;
  std::uint8_t* flags = nullptr;
  std::uint8_t common_flags = 0;  ///< those that all have, beside their own

  bool are_points() const { return low == value; }
  Planes from(std::size_t i) const {
    return {value + i, low + i, high + i, flags + i, common_flags};
  }

  Range get(std::size_t i) const {
    const unsigned all = flags[i] | common_flags;
    const bool only_nan = std::isnan(low[i]);
    return {value[i], only_nan ? infinity : low[i], only_nan ? -infinity : high[i],
            (all & nan_flag) != 0, (all & free_flag) != 0};
  }

  void set(std::size_t i, const Range& x) const {
    const auto usual = [](double end) {
      return std::abs(end) >= least_usual && std::abs(end) <= largest_usual;
    };
    value[i] = x.value;
    low[i] = x.low;
    high[i] = x.high;
    flags[i] = (x.may_be_nan ? nan_flag : 0) | (x.free_sign ? free_flag : 0) |
               (!x.may_be_nan && usual(x.low) && usual(x.high) ? 0 : unusual_flag);
  }
};

/// Room for one vector of ranges.
struct OneVector {
  std::array<double, widest_vector> value, low, high;
  std::array<std::uint8_t, widest_vector> flags;

  Planes planes() { return {value.data(), low.data(), high.data(), flags.data()}; }
};

/// A sequence of ranges. Copies share their storage, so only its maker writes to it.
class Elements {
 public:
  class Iterator {
   public:
    using value_type = Range;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const Planes& planes, std::size_t index) : planes_(&planes), index_(index) {}

    Range operator*() const { return planes_->get(index_); }
    Iterator& operator++() { return ++index_, *this; }
    Iterator operator++(int) { return {*planes_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const Planes* planes_ = nullptr;
    std::size_t index_ = 0;
  };

  enum class Form : bool { intervals, points };

  Elements() = default;
  /// Room for `size` of them, not yet set.
  Elements(std::size_t size, Form form);
  Elements(const std::vector<Range>& ranges);
  /// Points, whose flags say nothing of them: plain numbers, for code that reads `value` alone.
  static Elements numbers(std::size_t size);
  static Elements zeros(std::size_t size);

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Range operator[](std::size_t index) const { return planes_.get(index); }
  Iterator begin() const { return {planes_, 0}; }
  Iterator end() const { return {planes_, size_}; }
  std::vector<Range> unpacked() const;

  const Planes& planes() const { return planes_; }
  Form form() const { return planes_.are_points() ? Form::points : Form::intervals; }
  /// Whether any has this among its own flags.
  bool has_flag(std::uint8_t flag) const;
  bool are_all_usual() const { return !has_flag(Planes::unusual_flag); }
  /// Some of them, in the same storage.
  Elements part(std::size_t first, std::size_t count) const;
  /// Those that `view` picks, in its row-major order.
  Elements viewed(const Layout& view) const;

  /// Copies `other` to the places from `first` on. Those before `first` have been assigned.
  void assign(std::size_t first, const Elements& other);
  void free_signs() { planes_.common_flags |= Planes::free_flag; }
  /// Puts harmless numbers back after the last, where a vector has been written.
  void seal();

 private:
  std::shared_ptr<void> storage_;
  Planes planes_;
  std::size_t size_ = 0;
};

/// A dense tensor of ranges.
struct Ranges {
  DType dtype = DType::f32;
  Shape shape;
  Elements elements;

  Elements broadcast_to(const Shape& larger) const {
    return elements.viewed(Layout::dense(shape).broadcast_to(larger));
  }
};

/// The `count` values of this dtype that lie at `from`, as points.
Elements points_of(DType dtype, const std::byte* from, std::size_t count);

}  // namespace opdiff
