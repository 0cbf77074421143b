#pragma once

// Random errors, in vector code. Each array has room for a whole vector after its last number.

#include <cstdint>

#include "tensor/number.hpp"

namespace opdiff {

/// A member may meet what lies within this many times its own deviation: a jump, or an overflow.
inline constexpr double reach_in_deviations = 12;

/// One member's numbers at one step.
struct Draw {
  const double* right;
  const double* from;
  double* to;
  std::size_t count;
  std::uint64_t key;  ///< of the step and the member
  std::size_t member;
  std::size_t first = 0;  ///< the place of the first number in its tensor

  /// Half of the members overflow or underflow wherever that is within reach.
  bool is_extreme() const { return member % 2 == 1; }
};

/// Errors of the sizes `size`, in two parts, and one more with the signs and sizes of `bias`.
struct Errors {
  const double* size;
  const double* bias;  ///< may be null
  /// Half of this part is drawn by place and half by value, since equal values err alike.
  double own;
  double shared;  ///< this part has one sign for the whole step, as a function's error may
  double largest;
};

void add_errors(const Draw& draw, const Errors& errors);

struct Grid {
  const Format& format;
  bool is_scaled = false;  ///< a kernel may round some multiple of the value instead
  bool to_nearest = true;
};

/// 16-bit numbers times a factor near 1 mostly round back to where they were, and that is a bias.
/// Only the format's own grid shows it.
inline constexpr std::size_t members_on_true_grid = 2;

/// Really rounds, on a grid that is shifted at random, so that close values err alike too.
void round_at_random(const Draw& draw, const Grid& grid);

/// The RMS of the members' distances from the right values.
void measure_spread(const double* right, std::span<const double* const> members, std::size_t count,
                    double* sigma);

/// Sets `z` to the errors of `own` times their weights, and gives the sum of those times the
/// weighted right values. An error whose weight is 0 counts as 0.
double weigh_errors(const double* right, const double* own, const double* weight, std::size_t count,
                    float* z);

/// `count` is a multiple of 32.
float dot_product(const float* a, const float* b, std::size_t count);

}  // namespace opdiff
