#pragma once

#include <functional>

#include "opdiff/contract.hpp"
#include "opdiff/graph.hpp"
#include "oracle/ranges.hpp"

namespace opdiff {

/// How sums are bounded. Each is at least as wide as the one before it.
enum class Sums : std::uint8_t {
  quick,      ///< the likely bound, with no rehearsal
  rehearsed,  ///< the likely bound, with the peak and drift of a rehearsal
  sampled,    ///< rehearsed for the first `sampled_terms` of each matrix product, and else proven
  proven
};
inline constexpr std::size_t sampled_terms = 1 << 21;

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
                             const Contract& contract, Sums sums, Encounters* met = nullptr);

/// Gets the ranges of an output's elements from `first` on.
using Sink = std::function<void(std::size_t output, std::size_t first, const Elements&)>;
/// The same as `evaluate` with `Sums::quick`, but each output goes to `sink`, part after part.
void evaluate_in_parts(const Graph& graph, const std::vector<Tensor>& inputs,
                       const Contract& contract, const Sink& sink);

/// Whether `allowance` is about a node of this op with operands of these dtypes.
bool concerns(const Allowance& allowance, const Graph& graph, const Node& node);

}  // namespace opdiff
