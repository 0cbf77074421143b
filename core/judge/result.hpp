#pragma once

#include <optional>
#include <set>

#include "contract/cause.hpp"
#include "judge/heat_map.hpp"
#include "judge/statistics.hpp"
#include "opdiff/result.hpp"
#include "trial/sketch.hpp"

namespace opdiff {

enum class Route : std::uint8_t { native, lowered, partial };

inline constexpr std::array<const char*, 8> status_names{
    "pass", "known", "inconclusive", "skip", "partial", "fail", "crash", "timeout"};
inline constexpr std::array route_names{"native", "lowered", "partial"};

inline bool is_failure(Status status) { return status >= Status::fail; }
inline bool is_judged(Status status) {
  return status != Status::skip && status != Status::inconclusive;
}
/// Its worker gave no answer.
inline bool is_lost(Status status) { return status == Status::crash || status == Status::timeout; }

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
  Cause cause = Cause::none;
  std::string op;       ///< the op of the first wrong node, where there is one
  std::string message;  ///< of a failure, or why it was skipped
  std::string ending;   ///< of an error or a crash: the exception's first line, or the signal
  bool fails_only_fused = false;  ///< each node is right alone
  bool ran_own_file = false;  ///< a runtime ran the model itself, so no smaller graph is that run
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
