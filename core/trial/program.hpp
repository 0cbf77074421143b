#pragma once

// From a trial to the programs that a backend is offered.

#include "opdiff/backend.hpp"
#include "trial/trial.hpp"

namespace opdiff {

/// Poisoned elements before and after each tensor.
inline constexpr std::int64_t guard_elements = 4096;

/// A graph with a place for each of its values.
struct PlacedGraph {
  Graph graph;
  std::vector<Placement> values;  ///< by id; `shares` is an id too
};

/// `graph` is the trial's, or a lowering of it. Values that the trial does not place are dense.
PlacedGraph place(const Trial& trial, const Graph& graph);

/// The program of the whole graph. Its layouts start after a guard band.
Program program_of(const PlacedGraph& placed, int device);
/// The program of one node.
Program program_of(const PlacedGraph& placed, const Node& node, int device);

/// Whether a node reads an input that an earlier one has overwritten, as the definition of an op
/// that runs in place may. Such a graph can only run node by node, each on its own copies.
bool overwrites_too_soon(const PlacedGraph& placed);

/// The trial's graph, with each composite that the backend declines replaced by its definition.
/// Nothing if there is none to replace. `origins` gets, for each node, the trial's node that it is
/// of.
std::optional<Graph> lower(const Trial& trial, Backend& backend, int device,
                           std::vector<std::size_t>* origins = nullptr);

}  // namespace opdiff
