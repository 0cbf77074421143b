#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "opdiff/tensor.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// A named recipe for a tensor's values. An element depends on a key and its own index alone.
class Fill {
 public:
  /// What a recipe knows of the element that it is asked for.
  struct Element {
    std::uint64_t bits;  ///< random, its own
    std::uint64_t key;   ///< random, the same over the whole tensor
    std::int64_t index;  ///< row-major
    std::int64_t row;    ///< the length of the last axis
    DType dtype;
  };
  using Recipe = std::function<double(const Element&)>;

  /// `special` says that the recipe gives NaN, infinities or subnormals.
  Fill(std::string name, Recipe recipe, bool special = false);

  static const Fill zeros, ones, minus_ones;
  static const Fill positive, negative;  ///< uniform, with magnitudes in [1/16, 4)
  static const Fill normal;              ///< mean 0 and spread 1; for integers, spread 40 or 4
  static const Fill small_integers;      ///< -3 to 3: exact sums, ties and kinks
  static const Fill halves;              ///< multiples of 0.5 up to 8: ties in rounding
  static const Fill tiny;                ///< magnitudes from 2^-30 (2^-14 in f16) to 2^-8
  static const Fill wide;                ///< magnitudes from 2^-10 to 2^10
  static const Fill whole_range;         ///< every normal exponent of the dtype
  static const Fill near_one;            ///< 1 +- 2^-k, down to the last bit
  static const Fill large_mean;          ///< mean 300 and spread 1
  static const Fill masked;              ///< normal, with -inf in elements, blocks and rows
  static const Fill special;             ///< half are NaN, infinities, zeros, subnormals, limits
  static const Fill rare_special;        ///< normal, with a NaN or an infinity in most rows

  static Fill uniform(double low, double high);
  static Fill gaussian(double mean, double spread);
  /// Normal, with its magnitude clipped to [least, most].
  static Fill clipped(double least, double most);
  /// Zero, but for `fraction` of the elements, which are normal.
  static Fill sparse(double fraction);
  /// Zero, but for `fraction` of the elements, which are one.
  static Fill binary(double fraction);
  /// Integers from `low` to `high`, both included.
  static Fill integers(std::int64_t low, std::int64_t high);

  const std::string& name() const { return name_; }
  bool is_special() const { return special_; }

  /// A dense tensor, whose first element has the index `first`.
  Tensor generate(DType dtype, const Shape& shape, std::uint64_t key, std::int64_t first = 0) const;

 private:
  std::string name_;
  Recipe recipe_;
  bool special_;
};

}  // namespace opdiff
#pragma GCC visibility pop
