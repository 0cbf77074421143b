#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opdiff/tensor.hpp"

#pragma GCC visibility push(default)
namespace opdiff {

/// Extra error that one op may have over part of its domain. See docs/bounds.md.
struct Allowance {
  /// Both ends are included.
  struct Interval {
    double low = 0;
    double high = 0;
    bool operator==(const Interval&) const = default;
  };

  std::string op;
  std::vector<DType> dtypes;       ///< of the operand; empty for all
  std::size_t operand = 0;         ///< the operand that `input` is about
  std::optional<Interval> input;   ///< only results that depend on an input in here
  std::optional<Interval> result;  ///< only results whose right value is in here
  double ulps = 0;
  double ulps_per_input = 0;  ///< times the magnitude of the input
  double absolute = 0;
  bool anything = false;  ///< any result at all, NaN included

  bool operator==(const Allowance&) const = default;
};

/// What a backend promises of its arithmetic. The oracle derives every bound from it.
struct Contract {
  using Ulps = std::map<std::string, double, std::less<>>;

  std::string name = "the default contract";

  /// The largest error of each function, in ULPs from the exact value. A function that is not
  /// listed is correctly rounded. The defaults are OpenCL C's.
  Ulps ulps_f32 = {{"div", 2.5}, {"reciprocal", 2.5}, {"sqrt", 3},  {"rsqrt", 2}, {"exp", 3},
                   {"expm1", 3}, {"log", 3},          {"log1p", 2}, {"sin", 4},   {"cos", 4},
                   {"tanh", 5},  {"erf", 16},         {"pow", 16}};
  Ulps ulps_f64 = {{"rsqrt", 2}, {"exp", 3}, {"expm1", 3}, {"log", 3},  {"log1p", 2},
                   {"sin", 4},   {"cos", 4}, {"tanh", 5},  {"erf", 16}, {"pow", 16}};
  std::vector<Allowance> allowances;

  /// Whether f16 and bf16 are computed, or summed, in their own type and not in f32.
  bool narrow_arithmetic = false;
  bool narrow_sums = false;
  /// The significand bits that an f32 matrix product keeps of its operands: 11 for TF32.
  int matmul_bits = 24;
  /// The operand dtypes whose matrix products truncate as they add, as tensor cores do.
  std::vector<DType> truncating_matmul;
  bool rounds_to_nearest = true;
  /// Whether subnormals of the compute type may be read, or written, as zero.
  bool flushes_subnormals = true;
  /// If not, a result that depends on a NaN may be anything.
  bool propagates_nan = true;
  bool keeps_sign_of_zero = true;
  /// Whether a second run gives the same bits.
  bool deterministic = true;
  /// For block-scaled storage: each stored tensor is rounded to a grid of at most this step.
  double absolute_step = 0;
  /// Whether a NaN that a unary op makes of a NaN has the same payload. Sweeps check it.
  bool keeps_nan_payload = false;

  bool operator==(const Contract&) const = default;
};

}  // namespace opdiff
#pragma GCC visibility pop
