#pragma once

// The messages on a worker's link. It gets lists of jobs, each with its service's name.

#include "runner/archive.hpp"
#include "runner/job.hpp"
#include "runner/messages.hpp"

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

template <class Archive>
void serialize(Archive& archive, Note& x) {
  archive(x.kind, x.backend, x.bytes);
}

template <class Archive>
void serialize(Archive& archive, BackendInfo& x) {
  archive(x.name, x.unavailable, x.version, x.isa, x.device, x.contract, x.known, x.device_index);
}

template <class Archive>
void serialize(Archive& archive, Job& x) {
  archive(x.number, x.bytes, x.backends, x.answered);
}

}  // namespace opdiff
