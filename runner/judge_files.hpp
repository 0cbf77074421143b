#pragma once

// From the files on a command line to what they claim.

#include "given/claim.hpp"
#include "runner/options.hpp"

namespace opdiff {

struct Submission {
  std::vector<Claim> claims;
  std::vector<std::string> left_out;  ///< the graph's outputs that were not given
  bool only_intermediates = false;    ///< no output of the graph was given, and no gradient
  Type first;                         ///< of the first input, for the id
};

/// Throws `Error` with the file and the cause.
Submission read_submission(const Options& options);

}  // namespace opdiff
