#pragma once

// What a run has found, added up as the answers come.

#include "runner/messages.hpp"
#include "runner/selection.hpp"

namespace opdiff {

struct Counts {
  std::array<std::int64_t, status_names.size()> by_status{};

  std::int64_t& operator[](Status status) { return by_status[static_cast<std::size_t>(status)]; }
  std::int64_t operator[](Status status) const {
    return by_status[static_cast<std::size_t>(status)];
  }
  std::int64_t failures() const {
    return (*this)[Status::fail] + (*this)[Status::crash] + (*this)[Status::timeout];
  }
  std::int64_t total() const;
};

/// The failures of one name on one backend that have one cause.
struct FailureGroup {
  std::int64_t count = 0;
  Entry entry;  ///< the one with the first place
  Result result;
  std::vector<std::size_t> right_on;  ///< the backends that pass it
};

struct PairDistance {
  Distance distance;
  Entry entry;  ///< where the distance in ULPs is largest
};

/// A result that is no failure, but left something unjudged.
struct Caveat {
  Entry entry;
  bool partial = false;
  std::string message;
};

struct BackendTally {
  Counts counts;
  std::map<std::string, Counts> by_name;
  std::map<std::string, Counts> by_view;
  std::map<std::string, Statistics> statistics;  ///< by "name/dtype"
  std::map<std::string, std::int64_t> needed;    ///< by known issue
  std::map<std::string, std::int64_t> reached;
  std::map<std::string, KnownCalls> known_calls;
  std::map<std::pair<std::string, std::string>, FailureGroup> failures;  ///< by name and cause
  std::map<std::string, Caveat> caveats;                                 ///< the first of each name
  std::map<std::size_t, std::map<std::string, PairDistance>>
      distances;  ///< by other backend and name
};

struct RunTally {
  RunTally(std::vector<BackendInfo> found, const std::vector<std::size_t>& used);

  void add(const Entry& entry, const Answers& answers);
  Counts total() const;
  /// The known issues that results reached, and that none needed.
  std::vector<std::string> unneeded(std::size_t backend) const;

  std::vector<BackendInfo> infos;
  std::int64_t trials = 0;
  std::map<std::size_t, BackendTally> backends;
};

}  // namespace opdiff
