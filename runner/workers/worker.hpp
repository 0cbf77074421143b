#pragma once

// The process that loads the backends and does jobs on them.

#include "backend/pool.hpp"
#include "runner/workers/dispatch.hpp"

namespace opdiff {

/// A pool with the plug-ins and settings of the command line.
Pool pool_for(const BackendChoice& choice);

/// Says hello, and then answers jobs until the runner goes away.
[[noreturn]] void serve(std::span<const Service* const> services);

/// Does jobs in this process, where a debugger sees them. Nothing is survived or timed.
std::unique_ptr<Workers> work_in_process(const BackendChoice& choice);

}  // namespace opdiff
