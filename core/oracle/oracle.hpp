#pragma once

#include <functional>

#include "opdiff/contract.hpp"
#include "opdiff/graph.hpp"
#include "oracle/ranges.hpp"

namespace opdiff {

/// How sums are bounded. Each is at least as wide as the one before it.
enum class Sums : std::uint8_t {
  quick,      ///< the likely bound, with no simulation
  in_order,   ///< with the peak and drift of adding the terms from first to last
  in_lanes,   ///< of adding them in any number of lanes, either way
  simulated,  ///< of adding them in sorted order too, which is slow
  proven
};
/// What becomes of a comparison, a rounding to integers or a tie, where the operands lie so near
/// that either side is right.
enum class Jumps : bool {
  open,   ///< both sides are in the range
  pinned  ///< only the right value's side is: such ranges say how sharp the check is, ties aside
};

/// What an evaluation met. If it met neither, it holds whatever a contract says of them.
struct Encounters {
  bool subnormal = false;
  bool nan = false;

  /// Whether the evaluation under `used` is also that under `other`.
  bool alike(const Contract& used, Contract other) const {
    if (!subnormal) other.flushes_subnormals = used.flushes_subnormals;
    if (!nan) other.propagates_nan = used.propagates_nan;
    other.name = used.name;
    return other == used;
  }
};

Ranges exactly(const Tensor& tensor);

/// The right value and the honest range of each element of each output. `inputs` may leave out
/// the graph's trailing constants.
std::vector<Ranges> evaluate(const Graph& graph, std::vector<Ranges> inputs,
                             const Contract& contract, Sums sums, Encounters* met = nullptr);
std::vector<Ranges> evaluate(const Graph& graph, const std::vector<Tensor>& inputs,
                             const Contract& contract, Sums sums, Encounters* met = nullptr,
                             Jumps jumps = Jumps::open);

/// For each element of a tensor, 0 or 1.
using Marks = std::vector<std::uint8_t>;

/// Simulates only the sums that the `marked` elements of the outputs depend on. The others get
/// bounds no narrower than `rest`.
std::vector<Ranges> evaluate_marked(const Graph& graph, const std::vector<Tensor>& inputs,
                                    const Contract& contract, const std::vector<Marks>& marked,
                                    Sums sums, Sums rest);

/// Gets the ranges of an output's elements from `first` on.
using Sink = std::function<void(std::size_t output, std::size_t first, const Elements&)>;
/// The same as `evaluate` with `Sums::quick`, but each output goes to `sink`, part after part.
void evaluate_in_parts(const Graph& graph, const std::vector<Tensor>& inputs,
                       const Contract& contract, const Sink& sink);

/// What a judge needs to know of a graph, to choose its tests.
struct Overview {
  std::vector<Grade> grades;     ///< `strict`, and the contract's others that allow more here
  double longest_sum = 0;        ///< in terms
  double all_terms = 0;          ///< of all sums together
  bool has_early_noise = false;  ///< whether `Noise::late` leaves any out
  bool has_jumps = false;
  /// Whether errors pass from step to step, or a sum has only the proven bound. Otherwise the
  /// intervals are as tight as any model of noise.
  bool has_slack = false;
};

Overview overview_of(const Graph& graph, const Contract& contract);

/// Whether `allowance` is about a node of this op with operands of these dtypes.
bool concerns(const Allowance& allowance, const Graph& graph, const Node& node);

}  // namespace opdiff
