#pragma once

// Compares outputs with the oracle's ranges. It knows nothing of backends.

#include <set>

#include "check/known.hpp"
#include "check/memory.hpp"
#include "check/statistics.hpp"

namespace opdiff {

/// What has been found so far. Verdicts on tiles and on nodes combine.
struct Verdict {
  std::optional<Fault> fault;  ///< the first that no known issue covers
  double worst_ratio = 0;
  std::vector<Statistics> outputs;
  /// For each output, whether zeros, NaN and the input that it replaces would have been accepted,
  /// and whether each of those is the right answer.
  struct Blindness {
    std::array<bool, 3> accepted{true, true, true};
    std::array<bool, 3> right{true, true, true};
  };
  std::vector<Blindness> blindness;
  std::set<std::string> needed;   ///< the known issues without which it would fail
  std::set<std::string> reached;  ///< those that could have been needed

  /// False if some output could be wrong in one of the plainest ways and still be accepted.
  bool conclusive() const;
  /// Adds the verdict on another tile of the same outputs.
  void add_tile(const Verdict& other);
  /// Adds the findings of a verdict on other outputs.
  void add_findings(const Verdict& other);
};

/// One graph's outputs to judge. All tensors are dense.
struct Evidence {
  const Graph& graph;
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& outputs;
  std::vector<std::optional<ValueId>> replaces;  ///< for each output, the input that it overwrote
  std::int64_t first_row = 0;                    ///< where these tensors start, in a larger trial
  bool with_statistics = true;
  bool with_maps = true;
};

/// `quick` is the oracle's evaluation under `contract` with `Sums::quick`. What it rejects gets a
/// rehearsal, and then the allowances of the known `issues`.
Verdict judge(const Evidence& evidence, const std::vector<Ranges>& quick, const Contract& contract,
              const std::vector<const KnownIssue*>& issues = {});

/// The same, for ranges that nothing else needs. Those of large outputs never leave the cache.
Verdict judge(const Evidence& evidence, const Contract& contract,
              const std::vector<const KnownIssue*>& issues);

/// Judges by `ranges` alone. `basis` says where they come from.
Verdict compare(const Evidence& evidence, const std::vector<Ranges>& ranges,
                const std::string& basis);

}  // namespace opdiff
