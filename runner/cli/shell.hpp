#pragma once

// The shell lines that messages give, to repeat a failure.

#include "runner/cli/options.hpp"

namespace opdiff {

std::string shell_word(const std::string& word);
/// The options that name this backend, and that set it up as in this run.
std::string backend_words(const BackendChoice& choice, double timeout, const std::string& backend);
/// Runs one trial on one backend as this run did.
std::string repeat_line(const RunSpec& spec, double timeout, const TrialId& id,
                        const std::string& backend);
/// Replays a failure which this run has saved.
std::string replay_line(const BackendChoice& choice, const std::string& folder);

}  // namespace opdiff
