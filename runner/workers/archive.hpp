#pragma once

// Values as bytes, through cereal. Both ends are the same program, so the format needs no version.
// Give a type of your own a `serialize` function.

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "load/cases.hpp"
#include "runner/workers/job.hpp"
#include "shrink/materialised.hpp"
#include "trial/selection.hpp"

namespace opdiff {

template <class... Fields>
std::string saved(const Fields&... fields) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(fields...);
  return std::move(stream).str();
}

template <class... Fields>
void load_into(const std::string& bytes, Fields&... fields) {
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive{stream}(fields...);
}

template <class T>
T loaded(const std::string& bytes) {
  T x;
  load_into(bytes, x);
  return x;
}

// These have much code, which archive.cpp makes once.
void save(cereal::BinaryOutputArchive& archive, const Record& x);
void load(cereal::BinaryInputArchive& archive, Record& x);
void save(cereal::BinaryOutputArchive& archive, const BackendInfo& x);
void load(cereal::BinaryInputArchive& archive, BackendInfo& x);
void save(cereal::BinaryOutputArchive& archive, const MaterialisedTrial& x);
void load(cereal::BinaryInputArchive& archive, MaterialisedTrial& x);

inline std::string save_minimal(const auto&, const TrialId& x) { return x.text(); }
inline void load_minimal(const auto&, TrialId& x, const std::string& text) { x = text; }

void serialize(auto& archive, Tolerance& x) { archive(x.relative, x.absolute); }
void serialize(auto& archive, TrialFilter& x) { archive(x.globs, x.tags, x.level, x.seed); }
void serialize(auto& archive, GraphFiles& x) { archive(x.files, x.dims, x.inputs); }
void serialize(auto& archive, Job& x) { archive(x.number, x.bytes, x.backends, x.answered); }

void serialize(auto& archive, TrialEntry& x) {
  archive(x.case_index, x.trial_index, x.id, x.tags, x.view, x.place);
}

void serialize(auto& archive, BackendChoice& x) {
  archive(x.names, x.plugins, x.settings, x.known_files, x.no_known, x.tolerance, x.reference,
          x.local_rank, x.wants_statistics);
}

// The messages on a worker's link. It gets a `BackendChoice`, and then lists of jobs, each with
// its service's name and set-up.

/// What a worker sends.
struct Note {
  enum class Kind : std::uint8_t {
    hello,     ///< its first, with the list of `BackendInfo`
    refusal,   ///< why the command line or a file is bad
    turn,      ///< see `Outbox::turn_to`
    own_work,  ///< the seconds that it has just spent on work of its own, and not the backend's
    answer,
    last_answer,  ///< the backend is no longer healthy, so the worker must be replaced
  };

  Kind kind = Kind::hello;
  std::size_t backend = 0;
  std::string bytes;
};

void serialize(auto& archive, Note& x) { archive(x.kind, x.backend, x.bytes); }

}  // namespace opdiff
