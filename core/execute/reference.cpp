#include "execute/reference.hpp"

namespace opdiff {

Reference::Reference(Trial trial, std::optional<Tolerance> tolerance)
    : trial_(std::move(trial)), tiling_(trial_), tolerance_(tolerance) {
  for (ValueId id = 0; id < trial_.inputs.size(); ++id) {
    if (tiling_.splits(trial_.graph.type(id).shape)) {
      inputs_.emplace_back(
          [this, id](const Tile& tile) { return input_of(trial_, id, tile.first, tile.rows); });
    } else {
      inputs_.emplace_back([values = input_of(trial_, id)](const Tile&) { return values; });
    }
  }
}

void Reference::follow(std::vector<Tensor> outputs, const std::string& backend) {
  leader_ = {backend, std::move(outputs)};
}

Verdict Reference::judge(const Evidence& evidence, const Tile& tile, const Contract& contract,
                         const Issues& issues) {
  const bool keeps =
      tiling_.is_whole() && (is_shared || trial_.runs > 1 || trial_.twin || !is_plain(trial_));
  if (!keeps && is_derived()) return opdiff::judge(evidence, contract, issues);
  if (!keeps || !expected_) expected_.emplace(evidence.graph, evidence.inputs);
  if (is_derived()) return opdiff::judge(evidence, contract, issues, &*expected_);
  std::optional<Leader> part = leader_;
  for (Tensor& output : part ? std::span(part->outputs) : std::span<Tensor>{})
    output = tiling_.part(output, tile);
  return judge_by_distance(evidence, contract, tolerance_, part, *expected_);
}

}  // namespace opdiff
