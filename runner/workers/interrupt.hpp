#pragma once

// What may cut a run short: Ctrl-C, a scheduler's SIGTERM, or a reader that goes away.

#include <fmt/format.h>

namespace opdiff {

/// From now on those signals only set `interruption`. A later Ctrl-C ends the process.
void catch_interrupts();

/// The signal that has come, or 0. Every long loop in the runner looks at it.
int interruption();

/// As `fmt::print`, but what cannot be printed is dropped.
template <class... Args>
void say(std::FILE* stream, fmt::format_string<Args...> text, Args&&... args) {
  std::fputs(fmt::format(text, std::forward<Args>(args)...).c_str(), stream);
}

}  // namespace opdiff
