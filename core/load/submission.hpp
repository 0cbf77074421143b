#pragma once

// From the files on a command line to the outputs that are to be judged.

#include "judge/external.hpp"
#include "load/cases.hpp"

namespace opdiff {

struct Submission {
  std::vector<ExternalOutputs> externals;
  std::vector<std::string> left_out;  ///< the graph's outputs that were not given
  bool only_intermediates = false;    ///< no output of the graph was given, and no gradient
  TrialId id;
};

/// Throws `Error` with the file and the cause.
Submission read_submission(const GraphFiles& given, const std::vector<std::string>& outputs);

/// The verdict, with a message that says what was judged and each output's name.
Result judge(const Submission& submission, const Contract& contract,
             const std::vector<KnownIssue>& known, bool with_statistics);

}  // namespace opdiff
