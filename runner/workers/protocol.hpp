#pragma once

// The messages on a worker's link. It gets a `BackendChoice`, and then lists of jobs, each with
// its service's name and set-up.

#include "runner/workers/archive.hpp"

namespace opdiff {

/// What a worker sends.
struct Note {
  enum class Kind : std::uint8_t {
    hello,    ///< its first, with the list of `BackendInfo`
    refusal,  ///< why the command line or a file is bad
    turn,     ///< see `Outbox::turn_to`
    answer,
    last_answer,  ///< the backend is no longer healthy, so the worker must be replaced
  };

  Kind kind = Kind::hello;
  std::size_t backend = 0;
  std::string bytes;
};

void serialize(auto& archive, Note& x) { archive(x.kind, x.backend, x.bytes); }

}  // namespace opdiff
