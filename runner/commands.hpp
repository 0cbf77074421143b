#pragma once

#include "runner/options.hpp"

namespace opdiff {

ExitCode check_command(const Options& options);
ExitCode list_command(const Options& options);

}  // namespace opdiff
