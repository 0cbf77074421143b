#pragma once

// One choice among all that a case can be crossed with, and the trial that it makes.

#include "trial/case.hpp"
#include "trial/trial.hpp"
#include "trial/views.hpp"

namespace opdiff {

struct Recipe {
  static constexpr int every = -1;
  enum class Twin : std::uint8_t { none, layout, dtype, attribute, size };
  enum class Remote : std::uint8_t { none, inputs, upstream };

  Shapes shapes;
  DType dtype = DType::f32;
  Fill fill = Fill::normal;
  bool gradient = false;
  int wanted = every;  ///< the input whose gradient is asked for
  const ViewKind* view = nullptr;
  int viewed = every;      ///< counts the inputs and then the outputs
  int overwrites = every;  ///< with `in_place`, the input that an elementwise op's result replaces
  bool in_place = false;
  bool same_operand = false;
  Remote remote = Remote::none;
  bool repeat = false;
  int least_runs = 1;  ///< unlike `repeat`, it leaves the id as it is
  int threads = 0;
  Twin twin = Twin::none;
};

/// The earlier case of the same name whose attributes differ least from those of the case at
/// `index`, or null. Only a pair that differs in one attribute shows that a cache's key lacks it.
const CaseData* nearest_sibling(const Cases& cases, std::size_t index);

/// Makes the trials of one case, and shares their graphs.
class TrialMaker {
 public:
  /// `sibling` is another case of the same name, or null.
  TrialMaker(const CaseData& data, const CaseData* sibling, std::uint64_t seed)
      : data_(data), sibling_(sibling), seed_(seed) {}

  /// Nothing if the recipe does not apply: a view that the shape cannot have, for one.
  std::optional<Trial> make(const Recipe& recipe);
  /// The forward graph, or the one with gradients. Null if there is no such gradient.
  const Graph* graph(const Recipe& recipe);

 private:
  TrialId id_of(const Recipe& recipe, const Graph& graph) const;
  bool add_twin(const Recipe& recipe, Trial& trial);

  const CaseData& data_;
  const CaseData* sibling_;
  std::uint64_t seed_;
  std::map<std::tuple<Shapes, DType, bool, int>, std::optional<Graph>> graphs_;
};

}  // namespace opdiff
