#pragma once

// What the runner and its workers say to each other.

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
};

/// A worker's first message. With `error`, the command line or a file is bad.
struct Hello {
  std::string error;
  std::vector<BackendInfo> backends;
};

struct Job {
  std::size_t case_index = 0;
  std::size_t trial_index = 0;
  std::vector<std::size_t> backends;  ///< indices into `Hello::backends`
};

/// The answer for one backend of a job.
struct Answer {
  Result result;
  /// From each backend before it in the job that has outputs, by its index.
  std::map<std::size_t, Distance> distances;
  bool worker_spent = false;  ///< a backend is no longer healthy, so the worker must be replaced
};

std::string serialised(const Hello& hello);
std::string serialised(const Job& job);
std::string serialised(const Answer& answer);
void deserialise(const std::string& bytes, Hello& hello);
void deserialise(const std::string& bytes, Job& job);
void deserialise(const std::string& bytes, Answer& answer);

}  // namespace opdiff
