#pragma once

// Runs the ordinary catalogue on specimens.

#include "judge/result.hpp"
#include "tests/zoo/specimen.hpp"
#include "trial/case.hpp"

namespace opdiff::zoo {

/// One specimen with its switch in one position, and what became of it.
struct Outcome {
  const Specimen* specimen = nullptr;
  bool faulty = false;
  std::vector<std::string> passed;  ///< the trials in which its own kernel ran
  std::string failed;               ///< the first trial that it failed, if any
  Result failure;
  std::string skipped;  ///< the last reason
};

/// An outcome for each specimen and each of `switches`, in that order. At `Level::huge`, only the
/// trials that the level adds are run.
std::vector<Outcome> hunt(const Specimens& specimens, const std::vector<bool>& switches,
                          Level level, std::uint64_t seed);

}  // namespace opdiff::zoo
