#pragma once

#include <optional>
#include <set>

#include "check/pictures.hpp"
#include "judge/statistics.hpp"
#include "opdiff/result.hpp"

namespace opdiff {

enum class Route : std::uint8_t { native, lowered, partial };

inline constexpr std::array<const char*, 8> status_names{
    "pass", "known", "inconclusive", "skip", "partial", "fail", "crash", "timeout"};
inline const char* to_string(Route route) {
  return std::array{"native", "lowered", "partial"}[static_cast<std::size_t>(route)];
}
inline bool is_failure(Status status) { return status >= Status::fail; }

/// A node that a partial run left out.
struct Skipped {
  std::string node;
  std::string reason;
};

/// How many calls a known issue matched, and how many of them would have failed without it.
struct KnownCalls {
  std::int64_t matched = 0;
  std::int64_t needed = 0;

  void merge(const KnownCalls& other) {
    matched += other.matched;
    needed += other.needed;
  }
};

/// What one backend made of one trial.
struct Result {
  Status status = Status::skip;
  Route route = Route::native;
  double worst_ratio = 0;
  std::string cause;    ///< of a failure, one of `failure_causes()`
  std::string op;       ///< the op of the first wrong node, where there is one
  std::string message;  ///< of a failure, or why it was skipped
  std::set<std::string> libraries;
  std::string crossed;  ///< what a device trial crossed
  std::vector<Statistics> outputs;
  std::optional<Distance> control;  ///< from the same backend's run, dense and fed from the host
  std::set<std::string> known;      ///< the known issues that it needed
  std::set<std::string> reached;    ///< those that it might have needed
  std::map<std::string, std::string> artifacts;
  std::vector<Tensor> values;  ///< its outputs, dense, unless they are very large
  std::vector<HeatMap> maps;   ///< of a failure
  Sketch graph;                ///< of a failure
  /// On the partial route.
  std::vector<Skipped> skipped;
  std::map<std::string, KnownCalls> known_calls;  ///< by known issue
  /// The share of elements that the check could not judge, in the output that has the most.
  double blind = 1;
  /// The least relative error of a whole output that the check would have caught.
  double resolution = infinity;
  std::string grade;  ///< the contract's grade that it needed. Empty if nothing was judged
};

}  // namespace opdiff
