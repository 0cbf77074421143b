#pragma once

// All of a report but its records: what the run was, and what its records add up to.

#include "report/record.hpp"

namespace opdiff {

/// One of `count` parts of a run.
struct Shard {
  std::int64_t number = 1;
  std::int64_t count = 1;

  /// Whether the job at this place falls to it. Neighbours cost much the same, so they part.
  bool has(std::int64_t place) const { return place % count == number - 1; }
  bool is_valid() const { return number >= 1 && number <= count && count <= 1'000'000; }
};

/// What a command line asks for by name. The run succeeds only if all of it is judged.
struct Named {
  std::vector<std::string> backends;
  std::vector<std::string> files;      ///< by the name with which their ids start
  std::vector<std::string> filters;    ///< globs on the id
  std::vector<std::string> unmatched;  ///< filters that match no trial in any shard
  bool allow_partial = false;

  bool operator==(const Named&) const = default;
};

struct Counts {
  std::array<std::int64_t, status_names.size()> by_status{};

  std::int64_t& operator[](Status status) { return by_status[static_cast<std::size_t>(status)]; }
  std::int64_t operator[](Status status) const {
    return by_status[static_cast<std::size_t>(status)];
  }
  std::int64_t total() const;
  void merge(const Counts& other);
};

using CountsByName = std::map<std::string, std::int64_t>;

struct BackendSummary : BackendInfo {
  Counts counts;
  std::map<std::string, Counts> layouts;
  std::map<std::string, Statistics> statistics;  ///< by "name/dtype"
  CountsByName known_needed;                     ///< results, by known issue
  CountsByName known_reached;
  std::set<std::string> known_unneeded;  ///< some results reached them, and none needed them
  std::map<std::string, KnownCalls> known_calls;

  bool ran() const { return unavailable.empty(); }
  void count(const Record& record);
  void merge(const BackendSummary& other);
};

/// How far apart two backends are in the trials of one name.
struct Farthest : Distance {
  TrialId id;  ///< the first trial with the largest distance in ULPs
  std::optional<std::int64_t> place;

  void merge(const Farthest& other);
};

struct BackendPair {
  std::array<std::string, 2> backends;
  Distance distance;
  std::map<std::string, Farthest> ops;
};

struct Head {
  int format = 1;
  std::string version;
  std::string command = "check";
  std::string selection;  ///< the options that decide the results. A run's shards have the same
  Shard shard;
  std::uint64_t seed = 1;
  std::string level;
  std::string verdict = "derived";             ///< see `verdict_text`
  std::map<std::string, std::string> weights;  ///< for each model with external data, its digest
  bool interrupted = false;
  double seconds = 0;
  std::vector<BackendSummary> backends;
  std::vector<BackendPair> pairs;
  /// For "ops", "layouts" and "tags": in how many random graphs each occurred.
  std::map<std::string, CountsByName> reached;
  std::vector<Named> named;  ///< for each run in the report
  std::vector<std::string> unjudged;
  std::vector<std::string> gaps;               ///< why a merged report lacks results, as sentences
  std::map<std::string, std::string> unknown;  ///< as in `Record`

  /// Adds one trial's records.
  void count(const Records& records);
  /// Adds another report's head. Where the two describe a backend differently, both texts are kept.
  void merge(const Head& other);
  /// After either: takes the medians, and drops what only a shard needs.
  void finish();

  /// `gaps`, or that it was interrupted.
  std::vector<std::string> all_gaps() const;
  /// Whether the other backends were judged by this one's outputs.
  bool is_reference(const std::string& backend) const;
};

/// "derived", or the words for the tolerance and the reference that replaced the bounds.
std::string verdict_text(const std::optional<Tolerance>& tolerance, const std::string& reference);

}  // namespace opdiff
