#pragma once

// What the judge finds, and the one place where that becomes a status.

#include <set>

#include "contract/contracts.hpp"
#include "judge/pattern.hpp"
#include "judge/result.hpp"
#include "oracle/noise/ensemble.hpp"
#include "tensor/walk.hpp"

namespace opdiff {

/// One graph's outputs to judge. All tensors are dense.
struct Evidence {
  const Graph& graph;
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& outputs;
  std::vector<std::optional<ValueId>> replaces;  ///< for each output, the input that it overwrote
  std::vector<Position> positions;  ///< for each output, if they are parts of larger ones
  bool with_statistics = true;
  bool with_maps = true;
  bool was_poisoned = true;  ///< if not, a NaN that has the poison's bits is a NaN like any other
  std::span<const std::string> output_names = {};
  bool stops_at_fault = false;  ///< no one reads the message, so later blocks are left unjudged
  /// A wrong output is also tried under wider tests than a right one needs. With this, a pass gets
  /// the resolution of the widest, unless the graph is judged in blocks.
  bool with_widest_resolution = false;

  Position position_of(std::size_t output) const {
    const Shape& shape = outputs[output].shape();
    return positions.empty() ? Position{Shape(shape.size()), shape} : positions[output];
  }
};

/// Why the values of one output were rejected. With its statistics, it makes the message.
struct RejectedOutput {
  std::size_t output = 0;
  std::string name;  ///< such as "'y'" or "output 1". Empty if the output needs none
  Type type;         ///< of the whole output
  std::vector<std::pair<std::string, DType>> inputs;
  std::string basis;  ///< where the bounds come from
  std::int64_t unwritten = 0;
  std::int64_t unsure = 0;  ///< more elements, which a slower test might have cleared
  std::string as_a_whole;   ///< why, if no single element is beyond its bound
  Pattern pattern;
};

/// What went wrong: one of a few fixed causes, and the details.
struct Fault {
  Cause cause = Cause::none;
  std::string message;
  std::vector<HeatMap> maps;  ///< of the outputs that have elements beyond their bound
  std::optional<RejectedOutput> rejected;
  std::string ending;  ///< as in `Result`
};

/// Of an exception from a backend.
Fault fault_of(const std::exception& error);
/// For a fault that ends a trial before anything is judged.
Result failure_of(Fault fault);

/// How well the check of one tensor could have failed.
struct Power {
  static constexpr double most_blind = 0.1;

  std::string name;  ///< as in `RejectedOutput`, or the node that made it
  std::int64_t count = 0;
  std::int64_t blind = 0;
  std::int64_t astray = 0;  ///< the blind elements that are in fact far from a finite right value
  double furthest = 0;      ///< the largest error of a blind element, if that is over half its size
  double squares = 0;       ///< of the right values, perhaps from a sample
  double resolution = infinity;  ///< infinite until some element is neither zero nor special
  /// If the output overwrites an input: whether that input would be rejected, and is not right.
  bool overwrites = false;
  bool would_show_untouched = false;
  bool differs_from_untouched = false;
  bool has_long_integers = false;  ///< an i64 of 2^53 or more, which an f64 does not hold
  bool is_excused = false;         ///< a known issue has widened its bounds

  double blind_share() const {
    return count > 0 ? static_cast<double>(blind) / static_cast<double>(count) : 0;
  }
  /// A row that cancels to nothing, as the first of a causal attention's dq does, is all noise. So
  /// an error counts only if it is not negligible in the whole tensor.
  bool is_astray() const;
  bool is_conclusive() const;
  void add_tile(const Power& other);
};

/// What has been found so far. Verdicts on tiles and on nodes combine.
struct Verdict {
  std::optional<Fault> fault;  ///< the first that no known issue covers
  double worst_ratio = 0;
  Grade grade = Grade::strict;  ///< the widest that was needed
  std::vector<Statistics> outputs;
  std::vector<Power> powers;      ///< of the checks on which a pass would rest
  std::set<std::string> needed;   ///< the known issues without which it would fail
  std::set<std::string> reached;  ///< those that could have been needed
  bool is_partial = false;        ///< some nodes did not run
  /// If the noise test gave the verdict: with which noise, and for each output what it summed.
  std::optional<Noise> noise;
  std::vector<Moments> moments;

  bool conclusive() const { return std::ranges::all_of(powers, &Power::is_conclusive); }
  /// Adds the verdict on another tile of the same outputs.
  void add_tile(const Verdict& other);
  /// Adds the findings of a verdict on other outputs, but not its powers.
  void add_findings(const Verdict& other);
};

/// Gives `result` the status that the verdict earns, with its cause, message and figures.
void conclude(Verdict verdict, Result& result);

}  // namespace opdiff
