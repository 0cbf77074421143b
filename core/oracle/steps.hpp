#pragma once

// The ranges of one step of a plan, from those of its inputs.

#include "oracle/plan.hpp"

namespace opdiff {

/// `result` comes with its dtype and its shape. `marked` is as in `Evaluation`.
void take_step(const Plan::Step& step, Operands operands, Ranges& result,
               const std::uint8_t* marked = nullptr);

/// Widens a stored tensor by the contract's `absolute_step`.
void snap_to_grid(Ranges& x, const Contract& contract);

/// Whether a small change in an operand may change the result by a whole step.
bool is_jump(const Plan::Step& step);

/// A jump is pinned where its operands are known to within this share of their RMS.
inline constexpr double sharp_share = 0x1p-5;

/// The RMS of the finite `value`s.
double rms_of(const Elements& x);

}  // namespace opdiff
