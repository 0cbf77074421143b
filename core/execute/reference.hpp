#pragma once

#include "judge/judge.hpp"
#include "trial/tiling.hpp"

namespace opdiff {

/// A trial with its inputs and what its outputs should be, computed once for all backends.
class Reference {
 public:
  explicit Reference(Trial trial, std::optional<Tolerance> tolerance = std::nullopt);
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  const Trial& trial() const { return trial_; }
  const Tiling& tiling() const { return tiling_; }
  const std::optional<Tolerance>& tolerance() const { return tolerance_; }
  const std::vector<Source>& inputs() const { return inputs_; }

  /// From now on, outputs are judged by their distance from these, which `backend` computed.
  void follow(std::vector<Tensor> outputs, const std::string& backend);
  /// Whether the oracle's bounds decide, and not a tolerance or another backend.
  bool is_derived() const { return !tolerance_ && !leader_; }

  /// Errors' distributions cost time, and only a report shows them.
  bool wants_statistics = true;

  /// Whether more than one backend will be judged, so that the ranges are worth keeping.
  bool is_shared = false;

  /// Judges one tile of the trial's outputs.
  Verdict judge(const Evidence& evidence, const Tile& tile, const Contract& contract,
                const Issues& issues);

 private:
  Trial trial_;
  Tiling tiling_;
  std::optional<Tolerance> tolerance_;
  std::vector<Source> inputs_;
  std::optional<Leader> leader_;
  std::optional<Expectations> expected_;
};

}  // namespace opdiff
