#pragma once

// One result of a run, as workers send it, journals keep it and reports list it.

#include "execute/timing.hpp"
#include "sweep/findings.hpp"

namespace opdiff {

struct Record : Result {
  TrialId id;
  std::string backend;
  std::vector<std::string> tags;
  std::string layout;                 ///< the kind of view
  std::optional<std::int64_t> place;  ///< of its trial in the whole run
  std::string isa;                    ///< only where merged reports had several

  std::string again;                  ///< of a failure: the command that repeats it
  std::string replay;                 ///< the folder in which it is saved
  std::optional<std::int64_t> alike;  ///< how many failures it stands for
  std::optional<std::int64_t> nodes;  ///< after shrinking

  std::optional<SweepFindings> sweep;
  std::optional<Timing> time;
  std::string untimed;        ///< why `runner bench` has no time
  std::set<std::string> ops;  ///< of a random graph
  /// From the outputs of earlier backends, by their indices.
  std::map<std::size_t, Distance> distances;
  /// The keys of a later release, with their values as JSON.
  std::map<std::string, std::string> unknown;

  /// Leaves what a report shows.
  void trim();
  /// Adds another shard's part of the same sweep.
  void merge(const Record& part);
};

/// Those of one trial, by the backend's index in its run.
using Records = std::map<std::size_t, Record>;

/// Adds `other` to a list of texts with " | " between them, unless it is there.
void list_both(std::string& list, const std::string& other);

}  // namespace opdiff
