#pragma once

// What the runner and its workers say to each other. runner/archive.hpp makes bytes of other types.

#include "check/result.hpp"

namespace opdiff {

/// A backend as a worker found it.
struct BackendInfo {
  std::string name;         ///< as typed, with its device
  std::string unavailable;  ///< why, if it is
  std::string version;
  std::string isa;
  std::string device;
  std::string contract;
  std::vector<std::string> known;
  int device_index = 0;
};

/// The answer for one backend of a trial.
struct Answer {
  Result result;
  /// From each backend before it in the job that has outputs, by its index.
  std::map<std::size_t, Distance> distances;
};

/// By the backend's index.
using Answers = std::map<std::size_t, Answer>;

std::string serialised(const Answer& answer);
void deserialise(const std::string& bytes, Answer& answer);

}  // namespace opdiff
