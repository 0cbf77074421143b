#pragma once

// From a trial to the programs that a backend is offered.

#include "check/trial.hpp"
#include "opdiff/backend.hpp"

namespace opdiff {

/// Poisoned elements before and after each tensor.
inline constexpr std::int64_t guard_elements = 4096;

/// A graph with a place for each of its values.
struct Placed {
  Graph graph;
  std::vector<Placement> values;  ///< by id; `shares` is an id too
};

/// `graph` is the trial's, or a lowering of it. Values that the trial does not place are dense.
Placed place(const Trial& trial, const Graph& graph);

/// The program of the whole graph. Its layouts start after a guard band.
Program program_of(const Placed& placed, int device);
/// The program of one node.
Program program_of(const Placed& placed, const Node& node, int device);

/// Whether a node reads an input that an earlier one has overwritten, as the definition of an op
/// that runs in place may. Such a graph can only run node by node, each on its own copies.
bool overwrites_too_soon(const Placed& placed);

/// The trial's graph, with each composite that the backend declines replaced by its definition.
/// Nothing if there is none to replace. `origins` gets, for each node, the trial's node that it is
/// of.
std::optional<Graph> lower(const Trial& trial, Backend& backend, int device,
                           std::vector<std::size_t>* origins = nullptr);

/// One line that names a program's ops, attributes, dtypes, shapes and strides, such as
/// "add f32[2x3]{1,2}:order10 f32[]{}:dense -> f32[2x3]{4,1}:gapped by oneDNN ref:any".
std::string signature_of(const Program& program, const Executable& executable);
/// The parts of a signature: one op with its attributes, and all the tensors.
std::string op_text(const std::string& name, const Attributes& attributes);
std::string tensors_text(const Program& program);
/// Of the tensors of a signature, in its order.
std::vector<Layout> layouts_of(const Program& program);

}  // namespace opdiff
