#pragma once

// Ctrl-C, and the SIGTERM with which a scheduler ends a job.

namespace opdiff {

/// From now on those signals only set `interruption`. A later Ctrl-C ends the process.
void catch_interrupts();

/// The signal that has come, or 0. Every long loop in the runner looks at it.
int interruption();

}  // namespace opdiff
