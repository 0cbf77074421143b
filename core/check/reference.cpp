#include "check/reference.hpp"

#include <fmt/format.h>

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
  followed_ = std::move(outputs);
  followed_name_ = backend;
}

Verdict Reference::judge(const Evidence& evidence, const Tile& tile, const Contract& contract,
                         const std::vector<const KnownIssue*>& issues) {
  const bool keeps =
      tiling_.is_whole() && (is_shared || trial_.runs > 1 || trial_.twin || !is_plain(trial_));
  if (!keeps && is_derived()) return opdiff::judge(evidence, contract, issues);
  if (!tiling_.is_whole()) evaluated_.clear();
  auto entry = std::ranges::find_if(
      evaluated_, [&](const Evaluated& e) { return e.met.alike(e.contract, contract); });
  if (entry == evaluated_.end()) {
    Evaluated fresh{contract};
    fresh.ranges = evaluate(evidence.graph, evidence.inputs, contract, Sums::quick, &fresh.met);
    entry = evaluated_.insert(entry, std::move(fresh));
  }
  if (is_derived()) return opdiff::judge(evidence, entry->ranges, contract, issues);
  return judge_by_distance(evidence, tile, entry->ranges);
}

// With no tolerance given, two backends may be as far apart as the derived range is wide.
Verdict Reference::judge_by_distance(const Evidence& evidence, const Tile& tile,
                                     std::vector<Ranges> ranges) const {
  for (std::size_t output = 0; output < ranges.size(); ++output) {
    const Format& format = format_of(ranges[output].dtype);
    std::vector<double> centres;
    if (followed_) centres = tiling_.part((*followed_)[output], tile).values();
    std::vector<Range> elements = ranges[output].elements.unpacked();
    for (std::size_t i = 0; i < elements.size(); ++i) {
      Range& range = elements[i];
      const double centre = followed_ ? centres[i] : format.round(range.value);
      // Where the contract leaves a result free, two backends need not agree.
      if (!tolerance_ && !range.is_finite()) continue;
      const double width = range.low < range.high ? range.high - range.low : 0;
      range = Range::exactly(centre);
      range.widen(tolerance_ ? tolerance_->absolute + (tolerance_->relative * std::abs(centre))
                             : width);
      range.free_sign = true;
    }
    ranges[output].elements = elements;
  }
  std::string basis = tolerance_ ? fmt::format("rtol {:g} and atol {:g}", tolerance_->relative,
                                               tolerance_->absolute)
                                 : "the derived range's width";
  if (followed_) basis += " around " + followed_name_;
  return compare(evidence, ranges, basis);
}

}  // namespace opdiff
