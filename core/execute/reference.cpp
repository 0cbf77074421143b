#include "execute/reference.hpp"

#include "platform/own_work.hpp"

namespace opdiff {

Reference::Reference(Trial trial, std::optional<Tolerance> tolerance)
    : trial_(std::move(trial)), tiling_(trial_), tolerance_(tolerance) {
  for (ValueId id = 0; id < trial_.inputs.size(); ++id) {
    const Type& type = trial_.graph.type(id);
    const auto bytes = static_cast<double>(element_count(type.shape) * size_of(type.dtype));
    if (tiling_.splits(type.shape)) {
      inputs_.emplace_back([this, id, bytes](const Tile& tile) {
        return as_own_work(bytes, [&] { return input_of(trial_, id, tile.first, tile.rows); });
      });
    } else {
      const auto values = std::make_shared<std::optional<Tensor>>();
      inputs_.emplace_back([this, id, bytes, values](const Tile&) {
        if (!*values) *values = as_own_work(bytes, [&] { return input_of(trial_, id); });
        return **values;
      });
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
  if (keeps && !expected_) expected_.emplace(evidence.graph, evidence.inputs);
  Expectations* kept = keeps ? &*expected_ : nullptr;
  if (is_derived()) return opdiff::judge(evidence, contract, issues, kept);
  std::optional<Leader> part = leader_;
  for (Tensor& output : part ? std::span(part->outputs) : std::span<Tensor>{})
    output = tiling_.part(output, tile);
  return judge_by_distance(evidence, contract, tolerance_, part, kept);
}

}  // namespace opdiff
