#pragma once

// The route of a trial on a backend. Checks and sweeps both follow it.

#include "execute/check.hpp"
#include "trial/program.hpp"

namespace opdiff {

/// Larger outputs are judged, but not kept to compare with other backends'.
inline constexpr std::size_t largest_kept = std::size_t{256} << 20;

/// A compiled program, with all that it needs to run.
struct CompiledProgram {
  Program program;
  std::unique_ptr<Executable> executable;
  std::vector<Source> inputs;
  std::vector<bool> remote;
  std::vector<const KnownIssue*> issues;  ///< those that are about it
  bool is_view = false;  ///< it needs no call: its result is another view of its operand's buffer
};

/// The last whole program that ran, kept so that it can be resized for the next.
struct Compilation {
  Graph graph;
  std::unique_ptr<Executable> executable;
};

class RoutePlan {
 public:
  /// Offers the backend the whole graph. If it declines, it is offered the graph whole again, with
  /// each composite that it declines replaced by its definition.
  RoutePlan(const Trial& trial, const TestedBackend& tested, Compilation* kept = nullptr);

  /// Puts those definitions in `placed`. False if it needs none.
  bool lower();
  /// A program for each node of `placed`. With `skipped`, a declined node is listed there and has
  /// no executable, nor has one that becomes a view. Nothing if one is declined without that, or if
  /// all are.
  std::optional<std::vector<CompiledProgram>> compile_nodes(
      std::vector<Skipped>* skipped = nullptr);
  /// As messages call the node of `placed` at `index`.
  std::string node_name(std::size_t index) const;

  Route route = Route::native;
  PlacedGraph placed;
  std::optional<CompiledProgram> whole;  ///< nothing if it must run node by node
  std::string declined;                  ///< why the last program that was declined was
  std::set<std::string> avoided;         ///< the known crashes that it went round

 private:
  std::optional<CompiledProgram> compile_whole();
  /// Gives the result of a reshape, a transpose or a broadcast the strides that make it a view.
  bool place_as_view(const Node& node);
  /// `inputs` are the program's, as ids of the placed graph.
  std::optional<CompiledProgram> compile(Program program, const std::vector<ValueId>& inputs);

  const Trial& trial_;
  const TestedBackend& tested_;
  Compilation* kept_;
  std::vector<std::string> node_names_;  ///< of the placed graph
  bool lacks_memory_ = false;
};

}  // namespace opdiff
