#pragma once

// Telling one fault from another, and saying what it depends on.

#include "judge/result.hpp"
#include "shrink/materialised.hpp"

namespace opdiff {

/// What a failure shows of its cause without a look at its trial.
struct Symptom {
  Cause cause = Cause::none;
  std::string op;      ///< of the first wrong node, if there is one
  std::string detail;  ///< the signal, or an error's words without their numbers

  auto operator<=>(const Symptom&) const = default;
};

Symptom symptom_of(const Result& result);
/// Whether a smaller trial's result can be taken for the same fault.
bool shows(const Result& result, const Symptom& symptom);

/// Something about a trial that is not the plainest choice.
struct Condition {
  std::string subject;  ///< such as "b"
  std::string state;    ///< such as "is transposed"
};

/// Its layouts, devices, repeats and the like. With `dtypes`, also its floats that are not f32.
std::vector<Condition> conditions_of(const MaterialisedTrial& trial, bool dtypes);
/// Such as "It fails only when b is transposed and x is bf16." Empty for no conditions.
std::string sentence_of(const std::vector<Condition>& conditions);

}  // namespace opdiff
