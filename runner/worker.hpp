#pragma once

// The process that loads the backends and runs trials on them.

#include "backend/pool.hpp"
#include "runner/options.hpp"

namespace opdiff {

/// A pool with the plug-ins and settings of the command line.
Pool pool_for(const Options& options);

/// Says hello, and then answers jobs until the runner goes away.
[[noreturn]] void serve(const Options& options);

}  // namespace opdiff
