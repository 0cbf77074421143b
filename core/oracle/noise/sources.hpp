#pragma once

// The right values of a step, and the noise that it adds.

#include "oracle/steps.hpp"

namespace opdiff {

inline double* numbers_of(const Elements& x) { return x.planes().value; }
inline double* numbers_of(const Ranges& x) { return x.elements.planes().value; }
/// A copy of the `value`s alone, as plain numbers.
Elements values_of(const Elements& x);

/// Where the draws of one of several blocks start. Blocks share their errors only in a tensor that
/// they all have, and its values tell that.
std::size_t salt_of(const Elements& right, double blocks);

struct NoiseSource {
  Ranges right;
  /// As `Errors` has them. Without sizes there are none. A size is infinite where the step may
  /// overflow, and NaN where it may give anything.
  Elements size;
  Elements bias;
  double own = 1;
  double shared = 0;
  std::optional<DType> rounded_to;  ///< after those errors
  bool is_exact = false;            ///< no error comes before it
};

/// Of an input or a constant.
NoiseSource source_of_input(const Tensor& values, const Contract& contract);

/// `right` are the right values of the step's inputs. `type` is its result's. Unless it
/// `is_noisy`, it gets no errors but its rounding.
NoiseSource source_of_step(const Plan::Step& step, Operands right, bool are_exact, const Type& type,
                           bool is_noisy);

}  // namespace opdiff
