#pragma once

// The process that loads the backends and does jobs on them.

#include "backend/pool.hpp"
#include "runner/dispatch.hpp"

namespace opdiff {

/// A pool with the plug-ins and settings of the command line.
Pool pool_for(const Options& options);

/// Says hello, and then answers jobs until the runner goes away.
[[noreturn]] void serve(const Options& options);

/// Does jobs in this process, where a debugger sees them. Nothing is survived or timed.
std::unique_ptr<Workers> work_in_process(const Options& options);

}  // namespace opdiff
