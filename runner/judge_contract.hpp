#pragma once

#include "runner/options.hpp"

namespace opdiff {

/// What --contract names: a backend's contract or a file, or else the default, and then easings.
Contract chosen_contract(const Options& options);

}  // namespace opdiff
