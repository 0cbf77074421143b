// The table in docs/ops.md is made from the registry, by asking each backend.

#include <fmt/ranges.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <sstream>

#include "backend/pool.hpp"
#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "tests/backends/planners.hpp"
#include "trial/covering.hpp"
#include "trial/program.hpp"

namespace opdiff {
namespace {

/// For each op, its first node in the catalogue, alone in a trial if there is such a one.
std::map<std::string, Graph> samples() {
  std::map<std::string, Graph> found;
  for (const bool alone : {true, false}) {
    for (std::size_t c = 0; c < catalogue().all().size(); ++c) {
      for (const Trial& trial : trials_of(catalogue(), c, Level::quick, 1)) {
        if (alone != (trial.graph.nodes().size() == 1)) continue;
        for (const Node& node : trial.graph.nodes()) {
          if (!found.contains(node.name())) found[node.name()] = graph_of(trial.graph, node);
        }
      }
    }
  }
  return found;
}

std::string cell(const Graph& graph, Backend& backend, const std::string& blas = "") {
  const Trial trial = plain_trial({}, graph, Fill::normal);
  const std::optional<Graph> lowered = lower(trial, backend, 0);
  const PlacedGraph placed = place(trial, lowered.value_or(graph));
  std::string library;
  for (const Node& node : placed.graph.nodes()) {
    const Compiled compiled = backend.compile(program_of(placed, node, 0));
    if (std::holds_alternative<Declined>(compiled)) return "-";
    library = std::get<0>(compiled)->library();
  }
  return lowered ? "lowered" : library == "cuDNN" ? library : library == "BLAS" ? blas : "native";
}

TEST_CASE("the docs' table of ops is the registry's") {
  Pool pool;
  try {
    if (!pool.get("onednn").describe().version.starts_with("3.13."))
      SKIP("the table is for oneDNN 3.13");
  } catch (const Unavailable& error) {
    SKIP(error.what());
  }
  PlanningBackend opencl(false);
  PlanningBackend cuda(true);
  std::string table =
      "| op | operands | attributes, with defaults | cpu | onednn | opencl | cuda "
      "|\n|---|---|---|---|---|---|---|\n";
  const std::map<std::string, Graph> graphs = samples();
  for (const auto& [name, op] : all_ops()) {
    if (name == "either") continue;
    std::vector<std::string> attributes;
    for (const auto& [key, value] : op.attributes.entries()) {
      attributes.push_back(
          std::visit([&](const auto& v) { return fmt::format("{}={}", key, v); }, value));
    }
    CAPTURE(name);
    const Graph& graph = graphs.at(name);
    table += fmt::format("| `{}` | {} | {} | {} | {} | {} | {} |\n", name,
                         fmt::join(op.operands, ", "), fmt::join(attributes, "; "),
                         cell(graph, pool.get("cpu")), cell(graph, pool.get("onednn")),
                         cell(graph, opencl, "CLBlast"), cell(graph, cuda, "cuBLAS"));
  }
  std::ofstream(BUILD "/op-table.md") << table;
  INFO("Replace the table in docs/ops.md with " BUILD "/op-table.md");
  const bool up_to_date =
      (std::ostringstream() << std::ifstream(SOURCE "/docs/ops.md").rdbuf()).str().ends_with(table);
  CHECK(up_to_date);
  CHECK(graphs.size() >= 80);
}

}  // namespace
}  // namespace opdiff
