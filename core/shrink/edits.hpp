#pragma once

// Ways to make a trial smaller or plainer. None knows any op. Each may throw `Error`, or give a
// trial that `trial_of` refuses, where the ops do not allow it.

#include "shrink/materialised.hpp"

namespace opdiff {

/// Without the steps and inputs that no output needs, and with inputs in the order of their use.
MaterialisedTrial tidied(const MaterialisedTrial& trial);

/// Only the steps that are `kept`. What they read from the others becomes an input that holds its
/// right value, and a step whose results nothing reads any more gives outputs.
MaterialisedTrial with_steps(const MaterialisedTrial& trial, const std::vector<bool>& kept,
                             const RightValues& values);
/// With the readers of a step's first result reading one of its operands in its place.
MaterialisedTrial bypassed(MaterialisedTrial trial, std::size_t step, std::size_t operand);
/// With each composite replaced by its definition, once. Nothing if it has none.
std::optional<MaterialisedTrial> inlined(const MaterialisedTrial& trial);

/// With its inputs named as the ops that read them name their operands.
MaterialisedTrial with_operand_names(MaterialisedTrial trial);
/// With plain inputs in place of its constants.
MaterialisedTrial without_constants(MaterialisedTrial trial);
/// With f32 in place of other floats.
MaterialisedTrial in_f32(MaterialisedTrial trial);

inline bool names_axes(std::string_view attribute) {
  return attribute.ends_with("axis") || attribute.ends_with("axes");
}

/// Shortens axes of one length.
struct Cut {
  std::int64_t from = 0;
  std::int64_t to = 0;
  bool keeps_tail = false;  ///< and not the head, of the values along them
  /// Only the axes at this place, counted from the back, or those in this set of them.
  std::function<bool(std::size_t input, std::size_t from_back)> applies;
  /// Whether attributes that hold the length follow it even where they need not.
  bool eager = false;
};
MaterialisedTrial shortened(MaterialisedTrial trial, const Cut& cut);
/// Without the axis at this place from the back, in each input where its length is 1.
MaterialisedTrial without_axis(MaterialisedTrial trial, std::size_t from_back);
/// Gives outputs' layouts the shapes that the outputs now have.
MaterialisedTrial with_outputs_refitted(MaterialisedTrial trial);

/// A layout for `shape` with the same order of axes, directions, kinds of gap and offset.
Layout refitted(const Layout& layout, const Shape& shape);
/// The part of the offset that reversed axes do not explain.
std::int64_t spare_offset(const Layout& layout);

}  // namespace opdiff
