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

std::string cell(const Graph& graph, Backend& backend) {
  const Trial trial = plain_trial({}, graph, Fill::normal);
  const std::optional<Graph> lowered = lower(trial, backend, 0);
  const PlacedGraph placed = place(trial, lowered.value_or(graph));
  std::string library;
  for (const Node& node : placed.graph.nodes()) {
    const Compiled compiled = backend.compile(program_of(placed, node, 0));
    if (std::holds_alternative<Declined>(compiled)) return "-";
    library = std::get<0>(compiled)->library();
  }
  return lowered ? "lowered" : library == "cuDNN" || library == "BLAS" ? library : "native";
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
  const std::map<std::string, Graph> graphs = samples();
  std::map<std::string, std::string> names_by_row;
  for (const auto& [name, op] : all_ops()) {
    if (name == "either") continue;
    CAPTURE(name);
    const Graph& graph = graphs.at(name);
    std::string libraries;
    for (const auto& [library, has_it] :
         {std::pair{" oneDNN", cell(graph, pool.get("onednn")) == "native"},
          {" CLBlast", cell(graph, opencl) == "BLAS"},
          {" cuBLAS", cell(graph, cuda) == "BLAS"},
          {" cuDNN", cell(graph, cuda) == "cuDNN"}}) {
      if (has_it) libraries += library;
    }
    for (Backend* whole :
         {&pool.get("cpu"), static_cast<Backend*>(&opencl), static_cast<Backend*>(&cuda)})
      CHECK(cell(graph, *whole) != "-");
    std::string& names = names_by_row[libraries.empty() ? " none" : libraries];
    names += fmt::format("{0}{1}`{2}`{1}", names.empty() ? "" : ", ", op.define ? "" : "**", name);
  }
  std::string table = "| libraries | ops |\n|---|---|\n";
  for (const auto& [libraries, names] : names_by_row)
    table += fmt::format("|{} | {} |\n", libraries, names);
  std::ofstream(BUILD "/op-table.md") << table;
  INFO("Replace the table in docs/ops.md with " BUILD "/op-table.md");
  const bool up_to_date =
      (std::ostringstream() << std::ifstream(SOURCE "/docs/ops.md").rdbuf()).str().ends_with(table);
  CHECK(up_to_date);
  CHECK(graphs.size() >= 80);
}

}  // namespace
}  // namespace opdiff
